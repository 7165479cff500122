package snapshot

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// Observed returns the cluster as the snapshot has it, taking every machine in it to be healthy.
func Observed(d load.Directory) cluster.Observed {
	v := cluster.Observed{External: d.External, Talos: map[string]cluster.Talos{}}
	v.Machines, v.Addons = cluster.MachinesOf(d.Snapshot), addonsFromSnapshot(d)
	v.Etcd.Known = d.Snapshot.Bootstrapped
	v.Kubernetes = cluster.Kubernetes{Known: d.Snapshot.Bootstrapped, Nodes: map[string]cluster.Node{}}
	for i, m := range d.Snapshot.Machines {
		if m.Fenced {
			v.Machines[i].Power, v.Machines[i].Problem = cluster.PowerUnknown, "its host was offline"
		}
		if m.Fenced || m.Talos == "" {
			continue
		}
		pool := cmp.Or(d.Cluster.Pool(m.Pool), &api.Pool{Name: m.Pool}).For(m.Name)
		v.Talos[m.Name] = cluster.Talos{Version: m.Talos, Schematic: m.Schematic, Kubernetes: cluster.ComponentsAt(m.Kubernetes, pool)}
		metadata := cluster.WantedMetadata(d.Cluster, pool, "")
		v.Kubernetes.Nodes[m.Name] = cluster.Node{Name: m.Name, UUID: m.UUID, ProviderID: m.ProviderID, Ready: true, Kubelet: m.Kubernetes, Metadata: metadata, Owned: metadata.Keys()}
		if pool.IsControlPlane() {
			v.Etcd = v.Etcd.With(m.Name)
		}
	}
	return v
}

// addonsFromSnapshot lets summaries stand in for hashes, which need the secrets.
func addonsFromSnapshot(d load.Directory) cluster.Addons {
	addons := cluster.Addons{Known: true, Applied: map[string]cluster.AppliedAddon{}}
	for name, summary := range d.Snapshot.Addons {
		addons.Applied[name] = cluster.AppliedAddon{Summary: summary, Hash: summary}
	}
	return addons
}

// Compare adds to the findings what differs from the snapshot. Hashes cannot tell what has changed in a config, or whether it takes a reboot.
func Compare(d load.Directory, in *plan.Input, membership plan.Membership, findings *plan.Findings) {
	for _, m := range d.Snapshot.Machines {
		running, recorded := in.Observed.Talos[m.Name]
		if hash := ConfigHash(d, in, *findings, m.Name, running.Kubernetes); recorded && hash != "" && hash != m.ConfigHash {
			findings.Configs[m.Name] = plan.ConfigChange{Summary: "machine config (only a live plan can tell whether it needs a reboot)"}
		}
	}
	compareDigests(d, membership, findings)
	wanted := secretDigests(d.ManifestSecrets(), "")
	if names := slices.DeleteFunc(changedKeys(d.Snapshot.ManifestSecrets, wanted), func(name string) bool { return wanted[name] == "" }); len(names) > 0 {
		findings.Objects = []plan.ObjectChange{{Object: cluster.Object{File: "kubernetes.manifests"}, Secrets: names}}
	}
	// Summaries stand in for the hashes, which need the secrets.
	for _, addons := range [][]cluster.Addon{findings.Addons.Now, findings.Addons.Upgraded} {
		for i := range addons {
			addons[i].Hash, addons[i].Refusal = addons[i].Summary, ""
		}
	}
}

// compareDigests adds a change for the edits whose cost only a provider or a Node can tell.
func compareDigests(d load.Directory, membership plan.Membership, findings *plan.Findings) {
	if d.Snapshot.Digests == nil {
		return
	}
	shared := changedKeys(d.Snapshot.Digests, sharedDigests(d.File.Cluster))
	for _, r := range membership {
		edited := slices.Concat(shared, changedKeys(d.Snapshot.Pools[r.Pool.Name].Digests, poolDigests(d, r.Pool)))
		for _, desired := range r.Members {
			want := findings.Resolved[desired.Name]
			keys := slices.DeleteFunc(slices.Clone(edited), func(key string) bool {
				node := strings.TrimPrefix(strings.TrimPrefix(key, machinePrefix), overridePrefix)
				return key == imageKey || node != key && node != desired.Name || slices.ContainsFunc(want.Changes, func(c cluster.Change) bool { return strings.HasPrefix(c.Text, key+" ") })
			})
			if len(keys) > 0 && want.Existing != nil {
				text := "the edit of " + strings.Join(keys, ", ") + " (only a live plan can tell what that takes)"
				want.Changes = append(want.Changes, cluster.Change{Text: text, Cost: cluster.InPlace})
				findings.Resolved[desired.Name] = want
			}
		}
	}
}

// UncheckedImages returns the pools with no machines and a new image, which a live plan has the Image Factory check.
func UncheckedImages(d load.Directory, p *plan.Plan) (pools []*api.Pool) {
	for _, r := range p.Membership {
		if r.Dropped || r.Pool.External || len(r.Members)+len(r.Leaving) > 0 || !p.Input.Covers(r.Pool.Name) || d.Snapshot.Digests == nil {
			continue
		}
		if d.Snapshot.Pools[r.Pool.Name].Digests[imageKey] != poolDigests(d, r.Pool)[imageKey] {
			pools = append(pools, r.Pool)
		}
	}
	return pools
}
