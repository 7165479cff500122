package converge

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// snapshot records machines. What they do not say at the moment is kept from the last snapshot, so that a
// passing outage changes nothing in git.
func (w *Workspace) snapshot(d *Draft, machines []cluster.Machine, bootstrapped bool) api.Snapshot {
	s := api.Snapshot{
		Format: api.Format, Cluster: w.Cluster().Name, Identity: w.identity.Hash(),
		Contract: w.contract(machines), Bootstrapped: bootstrapped, Machines: []api.SnapshotMachine{}, Blocks: map[string]int{},
	}
	s.External = w.external.Cluster
	if s.External != nil {
		s.Bootstrapped = true
	}
	s.NetworkSeen = bootstrapped && w.Cluster().Kubernetes.CNI.Name == api.CNINone && !d.View.Kubernetes.AwaitingNetwork
	s.Manifests = w.Snapshot.Manifests
	if !w.Snapshot.Bootstrapped || w.Operation.CreateManifests {
		s.Manifests = w.Cluster().Kubernetes.ManifestsHash()
	}
	s.PublicAPI = w.publicAPI
	if len(machines) == 0 && !bootstrapped {
		s.Contract, s.PublicAPI = "", netip.Addr{}
	}
	if bootstrapped {
		s.Addons, s.Autoscaled = w.addonSummaries(d.View), w.startedPools(d)
	}
	s.Pools, s.Digests = w.poolRecords(d, machines), w.clusterDigests(d)
	for _, r := range d.membership[1:] {
		if d.input.AddressBlocks && !r.Dropped && len(machines) > 0 {
			s.Blocks[r.Pool.Name] = r.Block
		}
	}
	observed := map[string]string{}
	for _, m := range d.View.Machines {
		observed[m.Name] = m.UUID
	}
	for _, m := range machines {
		entry, _ := d.input.Recorded(m.Name)
		if entry.UUID != m.UUID && (entry.UUID != "" || entry.ProviderID != m.ProviderID) {
			entry = api.SnapshotMachine{}
		}
		entry.Name, entry.Pool, entry.Number, entry.Contract = m.Name, m.Mark.Pool, m.Mark.Number, cmp.Or(m.Mark.Contract, entry.Contract)
		entry.UUID, entry.ProviderID, entry.Host, entry.Address = m.UUID, m.ProviderID, m.Host, m.Address
		entry.Static, entry.PublicAddress, entry.Flavor = m.Mark.Address.IsValid(), m.Public, m.Size.Flavor
		entry.Cores, entry.Memory, entry.Disk = m.Size.Cores, m.Size.Memory, m.Size.Disk
		if m.Power != cluster.PowerUnknown {
			entry.DataDisks = api.JoinNames(m.DataDisks)
		}
		if running, answers := d.View.Talos[m.Name]; answers && observed[m.Name] == m.UUID {
			entry.UserDisks = api.JoinNames(d.input.UserDisks(&m))
			entry.Talos, entry.Schematic, entry.Kubernetes = running.Version, running.Schematic, running.Kubernetes.Kubelet
			entry.ConfigHash = cmp.Or(d.configHash(w, m.Name, running.Kubernetes), entry.ConfigHash)
		}
		if d.findings.Resolved[m.Name].Listed != nil {
			// A machine that is listed again is no longer given up.
			entry.Fenced, entry.LocalData = false, ""
		}
		for _, t := range w.Operation.Pools[m.Mark.Pool].Remove {
			if t.Fenced && t.Name == m.Name {
				entry.Fenced, entry.LocalData = true, t.LocalData
			}
		}
		s.Machines = append(s.Machines, entry)
	}
	slices.SortFunc(s.Machines, func(a, b api.SnapshotMachine) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// configHash returns "" unless the node is known to run the wanted config.
func (d *Draft) configHash(w *Workspace, name string, versions cluster.Components) string {
	want, lockHolder := d.findings.Resolved[name]
	if _, differs := d.findings.Configs[name]; !lockHolder || differs || want.Existing == nil || versions.Kubelet == "" {
		return ""
	}
	text, err := w.redacted.Render(want, versions, d.endpoint)
	if err != nil {
		return ""
	}
	return talos.Hash(text)
}

// contract returns the config contract that the cluster began with, or "" for a new cluster.
func (w *Workspace) contract(machines []cluster.Machine) string {
	contract := api.Version(w.Snapshot.Contract)
	for _, m := range cluster.ControlPlanes(machines) {
		contract = cluster.Oldest(contract, api.Version(m.Mark.Contract))
	}
	return string(contract)
}

func machinesOf(s api.Snapshot) []cluster.Machine {
	var machines []cluster.Machine
	for _, m := range s.Machines {
		machines = append(machines, cluster.Machine{
			Ref:  cluster.Ref{Name: m.Name, UUID: m.UUID, ProviderID: m.ProviderID},
			Mark: cluster.Mark{Owner: cluster.Owner{Cluster: s.Cluster, Identity: s.Identity}, Pool: m.Pool, Number: m.Number, Contract: m.Contract},
			Host: m.Host, Power: cluster.Running, Address: m.Address, Public: m.PublicAddress, Unfinished: !s.Bootstrapped,
			Size: cluster.Size{Flavor: m.Flavor, Cores: m.Cores, Memory: m.Memory, Disk: m.Disk}, DataDisks: m.DataDisks.Split(),
		})
		if m.Static {
			machines[len(machines)-1].Mark.Address = m.Address
		}
	}
	return machines
}

// SnapshotView returns the cluster as the snapshot has it, taking every machine in it to be healthy.
func (w *Workspace) SnapshotView() *View {
	v := &View{Observed: cluster.Observed{External: w.external, Talos: map[string]cluster.Talos{}}}
	v.Machines, v.Addons = machinesOf(w.Snapshot), w.addonsFromSnapshot()
	v.Etcd.Known = w.Snapshot.Bootstrapped
	v.Kubernetes = cluster.Kubernetes{Known: w.Snapshot.Bootstrapped, Nodes: map[string]cluster.Node{}}
	for i, m := range w.Snapshot.Machines {
		if m.Fenced {
			v.Machines[i].Power, v.Machines[i].Problem = cluster.PowerUnknown, "its host was offline"
		}
		if m.Fenced || m.Talos == "" {
			continue
		}
		pool := cmp.Or(w.Cluster().Pool(m.Pool), &api.Pool{Name: m.Pool})
		v.Talos[m.Name] = cluster.Talos{Version: m.Talos, Schematic: m.Schematic, Kubernetes: cluster.ComponentsAt(m.Kubernetes, pool)}
		metadata := cluster.WantedMetadata(w.Cluster(), pool, "")
		v.Kubernetes.Nodes[m.Name] = cluster.Node{Name: m.Name, UUID: m.UUID, ProviderID: m.ProviderID, Ready: true, Kubelet: m.Kubernetes, Metadata: metadata, Owned: metadata.Keys()}
		if pool.IsControlPlane() {
			v.Etcd = v.Etcd.With(m.Name)
		}
	}
	return v
}

// configsFromSnapshot compares hashes, which cannot tell what has changed or whether it takes a reboot.
func (w *Workspace) configsFromSnapshot(d *Draft) {
	for _, m := range w.Snapshot.Machines {
		running, recorded := d.View.Talos[m.Name]
		if hash := d.configHash(w, m.Name, running.Kubernetes); recorded && hash != "" && hash != m.ConfigHash {
			d.findings.Configs[m.Name] = plan.ConfigChange{Summary: "machine config (only a live plan can tell whether it needs a reboot)"}
		}
	}
}
