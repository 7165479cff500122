package plan

import (
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// namedSeats returns, by pool and name, the existing machines and the traces of those that are gone. They have no numbers.
func namedSeats(in *Input) map[string]map[string]Seat {
	seats := map[string]map[string]Seat{}
	occupy := func(pool string, seat Seat) {
		if seats[pool] == nil {
			seats[pool] = map[string]Seat{}
		}
		if _, taken := seats[pool][seat.Name]; !taken {
			seats[pool][seat.Name] = seat
		}
	}
	for i := range in.Observed.Machines {
		if m := &in.Observed.Machines[i]; m.IsListed() {
			occupy(m.Mark.Pool, Seat{Name: m.Name, Machine: m, UUID: m.UUID})
		}
	}
	for _, m := range in.Snapshot.Machines {
		if m.Number == 0 && !m.Fenced {
			occupy(m.Pool, Seat{Name: m.Name, UUID: m.UUID})
		}
	}
	for _, pool := range in.Cluster.Pools() {
		if !pool.IsListed() {
			continue
		}
		for _, node := range in.Observed.Kubernetes.Nodes {
			if node.Metadata.Labels[cluster.PoolLabel] == pool.Name && numberOf(in.Cluster.Name, pool.Name, node.Name) == 0 {
				occupy(pool.Name, Seat{Name: node.Name, UUID: node.UUID})
			}
		}
	}
	return seats
}

// enrolListed adds the machines that a pool lists to its roster, and those that it no longer does.
func enrolListed(in *Input, r *PoolRoster, before choices, occupied map[string]Seat) {
	occupied = maps.Clone(occupied)
	for i := range r.Pool.Machines {
		listed := &r.Pool.Machines[i]
		seat := occupied[listed.NodeName()]
		seat.Name, seat.Pool, seat.Listed = listed.NodeName(), r.Pool, listed
		target, chosen := before.replace.find(seat)
		rejoined := !target.Registered.IsZero() && in.Observed.Kubernetes.Nodes[seat.Name].Created.After(target.Registered)
		due := chosen && seat.Machine != nil && !rejoined
		seat.Replace = due && in.Scope.replaces(seat.Name)
		r.Unreplaced = r.Unreplaced || due && !seat.Replace
		r.Members = append(r.Members, seat)
		delete(occupied, seat.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(occupied)) {
		seat := occupied[name]
		removal, _ := before.remove.find(seat)
		seat.Pool, seat.Fenced = r.Pool, removal.Fenced || in.fenced(seat)
		r.Leaving = append(r.Leaving, seat)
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
