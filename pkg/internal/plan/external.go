package plan

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func (in *Input) isExternal() bool { return in.Cluster.ControlPlane.External }

// handover returns why the control plane cannot change hands as cluster.yaml would have it, or "".
func (in *Input) handover() string {
	ours := len(cluster.ControlPlanes(in.Observed.Machines)) > 0 || in.Operation.Restore != nil ||
		slices.ContainsFunc(in.Snapshot.Machines, func(m api.SnapshotMachine) bool { return m.Pool == api.ControlPlanePool })
	switch {
	case in.isExternal() && ours:
		return "controlplane.external: this cluster has control planes of its own, which that would delete; set it back"
	case !in.isExternal() && in.Snapshot.External != nil:
		return "controlplane: it has been external, and one of our own would be a second cluster with the same identity; " +
			"set external back, or make a new cluster with kubectl pools init NAME --provider PROVIDER"
	}
	return ""
}

// externalVersion returns the version of the external API server, or "".
func (in *Input) externalVersion() api.Version {
	if live := in.Observed.External.Cluster; live != nil {
		return live.Kubernetes
	}
	return ""
}

// checkExternal comes after the steps, since what must answer depends on them.
func checkExternal(b *builder) {
	if !b.isExternal() {
		return
	}
	for _, r := range b.membership[1:] {
		if r.Dropped || !b.covered[r.Pool.Name] || b.liveAPI == "" {
			continue
		}
		switch wanted := KubernetesVersion(b.Cluster, r.Pool); {
		case cluster.Older(b.liveAPI, wanted):
			b.refuse("Kubernetes %s is newer than the external control plane's %s; upgrade that first, or set the version to at most %[2]s", wanted, b.liveAPI)
		case len(r.Members) > 0 && !b.Scope.MembershipOnly:
			checkSkew(b, r.Members[0], wanted, b.liveAPI)
		}
	}

	steps, problem := b.plan.Steps(), b.Observed.External.Problem
	switch {
	case problem == "":
	case slices.ContainsFunc(steps, func(s Step) bool { return s.Work != Leave && s.Work != Uncordon }):
		b.refuse("nodes can only be removed while the external control plane does not answer: %s", problem)
	default:
		b.warn("the external control plane does not answer: %s", problem)
	}
	if !b.Observed.Kubernetes.Known && problem == "" && slices.ContainsFunc(steps, func(s Step) bool { return s.Action == api.Create }) {
		b.refuse("a new node could take the name of one of the cluster's own, since Kubernetes does not answer: %s", b.Observed.Kubernetes.Problem)
	}
}

// withdraw is planDestroy for a cluster that lives on: every worker of ours leaves in the usual way.
func withdraw(wanted *Input, refusals []cluster.Refusal) *Plan {
	in, emptied := *wanted, *wanted.Cluster
	in.Cluster, emptied.Workers = &emptied, nil
	for _, pool := range wanted.Cluster.Workers {
		emptied.Workers = append(emptied.Workers, &api.Pool{Name: pool.Name, Drain: pool.Drain, RollingUpdate: pool.RollingUpdate, LocalData: pool.LocalData})
	}
	refusals = slices.DeleteFunc(slices.Clone(refusals), func(r cluster.Refusal) bool { return r.Node == "" })
	b := newBuilder(&in, NewMembership(&in), Findings{Refusals: refusals})
	checkOwnership(b)
	for _, pool := range slices.Backward(b.membership[1:]) {
		planRemovals(b, pool)
	}
	b.plan.guardMachines(wanted)
	return &b.plan
}

// mismatches returns a refusal for each key that cluster.yaml states otherwise than the external cluster has it.
func mismatches(in *Input) (refusals []cluster.Refusal) {
	live := in.Observed.External.Cluster
	if live == nil || !in.isExternal() {
		return nil
	}
	stated := in.File.Cluster
	refuse := func(want, have any, remedy string, path ...string) {
		refusals = append(refusals, cluster.Refusal{Reason: fmt.Sprintf("%s: %s is %v, but the cluster has %v; %s",
			in.File.Position(path...), strings.Join(path, "."), want, have, remedy)})
	}
	// Not every name can start a hostname, and machines keep the one that they were marked with.
	if stated.Name != live.Name && len(in.Observed.Machines) == 0 && len(validation.IsDNS1123Label(live.Name)) == 0 {
		refuse(stated.Name, live.Name, "use that name", "name")
	}
	check := func(key string, same bool, want, have any) {
		if !same && in.File.States("kubernetes", key) {
			refuse(want, have, "correct the key, or remove it", "kubernetes", key)
		}
	}
	k, completed := stated.Kubernetes, in.Cluster.Kubernetes
	check("endpoint", serverOf(k.Endpoint) == serverOf(live.Endpoint), k.Endpoint, live.Endpoint)
	check("pod_cidr", slices.Contains(live.PodCIDRs, k.PodCIDR), k.PodCIDR, completed.PodCIDR)
	check("service_cidr", slices.Contains(live.ServiceCIDRs, k.ServiceCIDR), k.ServiceCIDR, completed.ServiceCIDR)
	check("dns_domain", k.DNSDomain == live.DNSDomain, k.DNSDomain, live.DNSDomain)
	return refusals
}

// serverOf returns the host and port of an https URL.
func serverOf(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return endpoint
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "443"))
}
