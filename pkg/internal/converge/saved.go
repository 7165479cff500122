package converge

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// digest gives each step a hash of what it leads to, so that a saved plan does not cover values that nobody has reviewed.
func (w *Workspace) digest(d *Draft) error {
	for _, wave := range d.Waves {
		for i, step := range wave {
			pool := *step.Settings
			pool.Count = 0
			settings, err := json.Marshal(pool)
			if err != nil {
				return err
			}
			var machineConfig []byte
			if step.Work != plan.Leave && step.Want.Pool != nil {
				if machineConfig, err = w.redacted.Render(step.Want, step.Kubernetes, d.endpoint); err != nil {
					return err
				}
			}
			wave[i].Digest = talos.Hash(slices.Concat(settings, machineConfig, []byte(step.Addon.Summary), []byte(api.JoinNames(step.LocalData))))[:16]
		}
	}
	return nil
}

// expect refuses a plan whose steps are not the saved ones. Reasons may differ, as the choice of a host does.
func (d *Draft) expect(saved api.Plan) {
	now := d.Public()
	same := func(a, b api.Step) bool {
		a.Reason = b.Reason
		return a == b
	}
	if saved.Cluster == now.Cluster && slices.EqualFunc(saved.Steps, now.Steps, same) {
		return
	}
	var differences []string
	missingFrom := func(steps, others []api.Step, form string) {
		for _, step := range steps {
			if !slices.ContainsFunc(others, func(other api.Step) bool { return same(step, other) }) {
				differences = append(differences, fmt.Sprintf(form, step.Action, step.Node))
			}
		}
	}
	missingFrom(now.Steps, saved.Steps, "%s %s is new or changed")
	if len(differences) == 0 {
		missingFrom(saved.Steps, now.Steps, "%s %s is no longer needed")
	}
	if len(differences) == 0 {
		differences = []string{"it is for another cluster, or in another order"}
	}
	d.Refusals = append(d.Refusals, fmt.Sprintf("the steps are no longer those of the saved plan (%s); run kubectl pools plan --out again", plan.Shorten(differences)))
}
