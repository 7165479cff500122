package converge

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// choose judges again, since the lock may have been long in coming.
func (h Heal) choose(_ context.Context, w *Workspace, job *jobState, v *View) error {
	var names, reasons []string
	healable := health.Assess(w.Cluster(), &v.Observed).Healable
	for _, due := range h.Cases {
		if !slices.ContainsFunc(healable, due.Continues) {
			continue
		}
		w.editOperation(due.Pool, func(o *api.PoolOperation) {
			o.Replace = append(slices.DeleteFunc(o.Replace, named(due.Name)), api.Target{Name: due.Name, UUID: due.UUID, PowerOff: true})
		})
		job.scope.Pools = append(job.scope.Pools, due.Pool)
		job.scope.Nodes = append(job.scope.Nodes, due.Name)
		// A control plane is healed only while the others are well, and may need a temporary node.
		if due.Pool != api.ControlPlanePool {
			job.scope.Heals = append(job.scope.Heals, due.Name)
		}
		names, reasons = append(names, due.Name), append(reasons, due.Name+": "+due.Reason)
	}
	if len(names) == 0 {
		return ErrNotNeeded
	}
	job.scope.MembershipOnly, job.subject, job.Message = true, "heal "+plan.Shorten(names), strings.Join(reasons, "\n")
	return nil
}

// withoutHealed returns the operation's pools once those nodes are healed. What else is unfinished there stays on record.
func withoutHealed(pools map[string]api.PoolOperation, nodes []string) map[string]api.PoolOperation {
	pools = maps.Clone(pools)
	for name, o := range pools {
		before := len(o.Replace)
		o.Replace = slices.DeleteFunc(slices.Clone(o.Replace), func(t api.Target) bool { return slices.Contains(nodes, t.Name) })
		pools[name] = o
		if len(o.Replace) < before && o.From == o.Count && len(o.Remove)+len(o.Replace)+len(o.Surge) == 0 {
			delete(pools, name)
		}
	}
	return pools
}

// Healed reports whether another machine has taken the place of an unhealthy one, and works.
func (d *Draft) Healed(c health.Case) bool {
	m := d.View.Machine(c.Name)
	return m != nil && m.Ref != c.Ref && !m.Unfinished && d.View.Unhealthy(m) == ""
}
