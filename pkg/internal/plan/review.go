package plan

import (
	"fmt"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Review adds what the workloads mean for the nodes that the plan takes out of service.
func (p *Plan) Review(in *Input, obstacles map[string]cluster.Obstacles) {
	machines := in.machinesByName()
	for step := range p.eachStep {
		if !step.Disruptive() {
			continue
		}
		found, m := obstacles[step.Node], machines[step.Node]
		if m != nil && m.Power == cluster.Running && !step.PowerOff && step.Settings.Drain.Enabled {
			for _, budget := range found.Budgets {
				p.Warnings = append(p.Warnings, fmt.Sprintf("disruption budget %s allows no eviction now, which blocks the drain of %s", budget, step.Node))
			}
			if len(found.BarePods) > 0 {
				p.Warnings = append(p.Warnings, fmt.Sprintf("pods on %s have no controller, and will not come back: %s", step.Node, Shorten(found.BarePods)))
			}
		}
		if len(found.LocalVolumes) > 0 && step.Effect() == Deletes && !in.IsProtected(step.Pool) {
			p.loseVolumes(in, step, m, found.LocalVolumes)
		}
	}
}
