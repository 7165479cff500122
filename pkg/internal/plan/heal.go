package plan

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
)

// ErrNotNeeded means that what a request asked for had become needless once the lock was had.
var ErrNotNeeded = errors.New("it is no longer needed")

// choose judges again, since the lock may have been long in coming.
func (h Heal) choose(c *chooser) error {
	var names, reasons []string
	healable := health.Assess(c.Cluster, c.Observed).Healable
	for _, due := range h.Cases {
		if !slices.ContainsFunc(healable, due.Continues) {
			continue
		}
		c.editOperation(due.Pool, func(o *api.PoolOperation) {
			o.Replace = append(slices.DeleteFunc(o.Replace, named(due.Name)), api.Target{Name: due.Name, UUID: due.UUID, PowerOff: true})
		})
		c.Scope.Pools = append(c.Scope.Pools, due.Pool)
		c.Scope.Nodes = append(c.Scope.Nodes, due.Name)
		// A control plane is healed only while the others are well, and may need a temporary node.
		if due.Pool != api.ControlPlanePool {
			c.Scope.Heals = append(c.Scope.Heals, due.Name)
		}
		names, reasons = append(names, due.Name), append(reasons, due.Name+": "+due.Reason)
	}
	if len(names) == 0 {
		return ErrNotNeeded
	}
	c.Scope.MembershipOnly, c.Subject, c.Message = true, "heal "+Shorten(names), strings.Join(reasons, "\n")
	return nil
}

// Healed reports whether another machine has taken the place of an unhealthy one, and works.
func (p *Plan) Healed(c health.Case) bool {
	m := p.Input.Observed.Machine(c.Name)
	return m != nil && m.Ref != c.Ref && !m.Unfinished && p.Input.Observed.Unhealthy(m) == ""
}
