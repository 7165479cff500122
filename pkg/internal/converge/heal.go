package converge

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// chooseToHeal judges again, since the lock may have been long in coming.
func (w *Workspace) chooseToHeal(wish *Wish, v *View) error {
	if len(wish.Heal) == 0 {
		return nil
	}
	w.settleCounts(v)
	var names, reasons []string
	healable := health.Assess(w.Cluster(), &v.Observed).Healable
	for _, due := range wish.Heal {
		if !slices.ContainsFunc(healable, due.Continues) {
			continue
		}
		w.editOperation(due.Pool, func(o *api.PoolOperation) {
			o.Replace = append(slices.DeleteFunc(o.Replace, named(due.Name)), api.Target{Name: due.Name, UUID: due.UUID, PowerOff: true})
		})
		wish.scope.Pools = append(wish.scope.Pools, due.Pool)
		names, reasons = append(names, due.Name), append(reasons, due.Name+": "+due.Reason)
	}
	if len(names) == 0 {
		return ErrNotNeeded
	}
	wish.scope.MembershipOnly, wish.subject, wish.Message = true, "heal "+plan.Shorten(names), strings.Join(reasons, "\n")
	return nil
}
