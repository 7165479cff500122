package store

import (
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Renamed returns the state with each pool under the name that a cluster.yaml gives it. A pool that has left the file
// goes by the name in its machines' marks.
func (s State) Renamed(c *api.Cluster) State {
	before := s.Snapshot.Pools
	nameOf := func(pool string) string {
		return cluster.PoolMarked(c, cluster.MarkedAs(c.Name, &api.Pool{Name: pool, NodePrefix: before[pool].NodePrefix}))
	}
	records := renamedKeys(before, nameOf)
	for old, record := range before {
		if name := nameOf(old); name != old {
			record.NodePrefix = ""
			if pool := c.Pool(name); pool != nil {
				record.NodePrefix = pool.NodePrefix
			}
			records[name] = record
		}
	}
	s.Snapshot.Machines = slices.Clone(s.Snapshot.Machines)
	for i, m := range s.Snapshot.Machines {
		name := nameOf(m.Pool)
		if cluster.WasListed(m) {
			name = cluster.PoolListing(c, m.Pool, m.Name)
		}
		if record, known := before[m.Pool]; known && name != m.Pool && cluster.WasListed(m) {
			record.Protect = record.Protect || records[name].Protect
			records[name] = record
		}
		s.Snapshot.Machines[i].Pool = name
	}
	s.Snapshot.Autoscaled = slices.Clone(s.Snapshot.Autoscaled)
	for i, pool := range s.Snapshot.Autoscaled {
		s.Snapshot.Autoscaled[i] = nameOf(pool)
	}
	s.Snapshot.Pools, s.Snapshot.Blocks = records, renamedKeys(s.Snapshot.Blocks, nameOf)
	s.Operation.Pools = renamedKeys(s.Operation.Pools, func(pool string) string {
		// An operation is newer than the snapshot, and may have today's names already.
		if c.Pool(pool) != nil {
			return pool
		}
		return nameOf(pool)
	})
	return s
}

func renamedKeys[T any](pools map[string]T, nameOf func(string) string) map[string]T {
	renamed := maps.Clone(pools)
	maps.DeleteFunc(renamed, func(pool string, _ T) bool { return nameOf(pool) != pool })
	for pool, value := range pools {
		if name := nameOf(pool); name != pool {
			renamed[name] = value
		}
	}
	return renamed
}
