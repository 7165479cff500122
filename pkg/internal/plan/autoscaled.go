package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// WantedCount returns how many nodes a pool should have. With autoscaling that is what an unfinished run wants,
// or else what the pool has, held within the range. Its count only starts it.
func WantedCount(in *Input, pool *api.Pool) int {
	if pool.Autoscaling == nil {
		return pool.Count
	}
	live := 0
	for _, m := range in.Observed.Machines {
		if m.Mark.Pool == pool.Name && !in.fenced(DesiredNode{Name: m.Name, UUID: m.UUID}) {
			live++
		}
	}
	count := pool.Count
	if operation, unfinished := in.Operation.Pools[pool.Name]; unfinished {
		count = operation.Count
	} else if live > 0 || slices.Contains(in.Snapshot.Autoscaled, pool.Name) {
		count = live
	}
	return min(max(count, pool.Autoscaling.Min), pool.Autoscaling.Max)
}
