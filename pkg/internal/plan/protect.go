package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// IsProtected reports whether no machine of the pool may be deleted or wiped. The snapshot's word counts beside the
// file's, so that the run which lifts the protection deletes nothing. Without etcd, only a restore can be that run.
func (in *Input) IsProtected(pool string) bool {
	restores := in.Scope.Restore && pool == api.ControlPlanePool && !in.Observed.Etcd.Known
	return in.settings(pool).Protect || in.Snapshot.Pools[pool].Protect && !restores
}

// EndsProtection reports whether the run applies a cluster.yaml that no longer protects the pool.
func (in *Input) EndsProtection(pool *api.Pool) bool {
	return !pool.Protect && in.Snapshot.Pools[pool.Name].Protect && in.Scope.Includes(pool.Name) && !in.Scope.MembershipOnly
}

// guardMachines goes by the finished steps, so that no way to plan a deletion gets past it.
func (p *Plan) guardMachines(in *Input) {
	machines, doomed := in.machinesByName(), map[string][]string{}
	for step := range p.eachStep {
		switch m := machines[step.Node]; {
		case step.Effect() != Deletes, m == nil && !step.Surge, step.Work == Discard && step.Fenced:
		case in.IsProtected(step.Pool):
			doomed[step.Pool] = append(doomed[step.Pool], step.Node)
		default:
			p.loseDisks(in, step, m)
			p.loseUnlistedVolumes(in, step, m)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(doomed)) {
		remedy := "take protect out of the pool, and apply that alone first"
		switch pool := in.Cluster.Pool(name); {
		case in.Scope.Restore && !in.Observed.Etcd.Known:
			remedy = "take protect out of the pool, and run the same command again"
		case pool == nil:
			remedy = "put the pool back as it was but without protect, and apply that alone first"
		case !pool.Protect:
			remedy = "first apply the removal of protect alone, with all of the pool's machines still wanted"
		}
		p.Refusals = append(p.Refusals, fmt.Sprintf("pool %s is protected, and this would delete or wipe %s; %s", name, Shorten(doomed[name]), remedy))
	}
	for _, pool := range in.Cluster.Pools() {
		if in.EndsProtection(pool) && doomed[pool.Name] == nil {
			p.Warnings = append(p.Warnings, fmt.Sprintf("this ends the protection of pool %s", pool.Name))
		}
	}
}
