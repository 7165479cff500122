package plan

import (
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// namedNodes returns, by pool and name, the existing machines and the traces of those that are gone. They have no numbers.
func namedNodes(in *Input) map[string]map[string]DesiredNode {
	nodes := map[string]map[string]DesiredNode{}
	occupy := func(pool string, desired DesiredNode) {
		if nodes[pool] == nil {
			nodes[pool] = map[string]DesiredNode{}
		}
		if _, taken := nodes[pool][desired.Name]; !taken {
			nodes[pool][desired.Name] = desired
		}
	}
	for i := range in.Observed.Machines {
		if m := &in.Observed.Machines[i]; m.IsListed() {
			occupy(m.Mark.Pool, DesiredNode{Name: m.Name, Machine: m, UUID: m.UUID})
		}
	}
	for _, m := range in.Snapshot.Machines {
		if m.Number == 0 && !m.Fenced {
			occupy(m.Pool, DesiredNode{Name: m.Name, UUID: m.UUID})
		}
	}
	for _, pool := range in.Cluster.Pools() {
		if !pool.IsListed() {
			continue
		}
		for _, node := range in.Observed.Kubernetes.Nodes {
			if node.Metadata.Labels[cluster.PoolLabel] == pool.Name && numberOf(in.Cluster.Name, pool.Name, node.Name) == 0 {
				occupy(pool.Name, DesiredNode{Name: node.Name, UUID: node.UUID})
			}
		}
	}
	return nodes
}

// listedMembership adds the machines that a pool lists to its membership, and those that it no longer does.
func listedMembership(in *Input, r *PoolMembership, before choices, occupied map[string]DesiredNode) {
	occupied = maps.Clone(occupied)
	for i := range r.Pool.Machines {
		listed := &r.Pool.Machines[i]
		node := occupied[listed.NodeName()]
		node.Name, node.Pool, node.Listed = listed.NodeName(), r.Pool, listed
		target, chosen := before.replace.find(node)
		rejoined := !target.Registered.IsZero() && in.Observed.Kubernetes.Nodes[node.Name].Created.After(target.Registered)
		due := chosen && node.Machine != nil && !rejoined
		node.Replace = due && in.Scope.replaces(node.Name)
		r.Unreplaced = r.Unreplaced || due && !node.Replace
		r.Members = append(r.Members, node)
		delete(occupied, node.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(occupied)) {
		node := occupied[name]
		removal, _ := before.remove.find(node)
		node.Pool, node.Fenced = r.Pool, removal.Fenced || in.fenced(node)
		r.Leaving = append(r.Leaving, node)
	}
}

// numbered returns how many of a pool's machines the provider makes.
func numbered(pool *api.Pool) int {
	if pool.IsListed() {
		return 0
	}
	return pool.Count
}

// disposal says what becomes of a machine that leaves.
func disposal(m *cluster.Machine) string {
	if m != nil && m.IsListed() {
		return "reset to maintenance mode"
	}
	return "delete"
}

// fate is disposal as a participle.
func fate(m *cluster.Machine) string {
	if m.IsListed() {
		return "reset"
	}
	return "deleted"
}
