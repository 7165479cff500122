package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// NewOutage returns the nodes and the votes that are lost with a host, or with a zone if the host is empty.
func NewOutage(in *Input, host, zone string) (api.Outage, error) {
	kind, name, places := "host", host, hosts(in)
	if host == "" {
		kind, name, places = "zone", zone, zones(in)
	}
	delete(places, "")
	nodes, known := places[name]
	if !known {
		return api.Outage{}, Unknown(kind, name, slices.Sorted(maps.Keys(places)))
	}
	slices.Sort(nodes)
	outage := api.Outage{Host: host, Zone: zone, Nodes: append([]string{}, slices.Compact(nodes)...), Budgets: []api.BrokenBudget{}}
	if in.Observed.Etcd.Known {
		outage.Etcd = &api.Quorum{}
		for _, member := range in.Observed.Etcd.Members {
			if member.Learner {
				continue
			}
			outage.Etcd.Voters++
			if member.Healthy && !slices.Contains(outage.Nodes, member.Name) {
				outage.Etcd.Healthy++
			}
		}
		outage.Etcd.Quorum = outage.Etcd.Healthy > outage.Etcd.Voters/2
	}
	return outage, nil
}

// hosts returns the nodes on each host. A listed machine is its own.
func hosts(in *Input) map[string][]string {
	places := map[string][]string{}
	for _, host := range in.Observed.Hosts {
		places[host] = nil
	}
	for _, m := range in.Observed.Machines {
		host := m.Host
		if m.IsListed() {
			host = m.Name
		}
		places[host] = append(places[host], m.Name)
	}
	return places
}

// zones returns the nodes in each zone, with those that are not ours.
func zones(in *Input) map[string][]string {
	places := map[string][]string{}
	for _, zone := range in.Observed.Zones {
		places[zone] = nil
	}
	for _, m := range in.Observed.Machines {
		places[m.Zone] = append(places[m.Zone], m.Name)
	}
	for name, node := range in.Observed.Kubernetes.Nodes {
		zone := node.Metadata.Labels[cluster.ZoneLabel]
		places[zone] = append(places[zone], name)
	}
	return places
}

// OutageScenario returns the one wave in which an outage's nodes die.
func OutageScenario(outage api.Outage) cluster.Scenario {
	var wave []cluster.Move
	for _, node := range outage.Nodes {
		wave = append(wave, cluster.Move{Node: node, Absence: cluster.Down})
	}
	return cluster.Scenario{Waves: [][]cluster.Move{wave}}
}

// OutageWarnings puts the harm of an outage into words, apart from the stranded pods.
func OutageWarnings(outage api.Outage) []string {
	warnings := []string{}
	if etcd := outage.Etcd; etcd != nil && !etcd.Quorum {
		warnings = append(warnings, "etcd would lose its quorum, and until it is back no pod moves, not even one that fits elsewhere")
	}
	for _, b := range outage.Budgets {
		warnings = append(warnings, fmt.Sprintf("disruption budget %s/%s would break: it needs %d healthy pods, and keeps %d", b.Namespace, b.Name, b.Needed, b.Healthy))
	}
	return warnings
}
