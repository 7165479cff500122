package converge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/metal"
)

func (w *Workspace) isFenced(name string) bool {
	recorded, _ := (&plan.Input{Snapshot: w.Snapshot}).Recorded(name)
	return recorded.Fenced
}

// withoutRelisted forgets the fenced machines whose name is on a list again, so that other hardware can take it.
func (w *Workspace) withoutRelisted(recorded []cluster.Machine) []cluster.Machine {
	return slices.DeleteFunc(recorded, func(m cluster.Machine) bool {
		if !m.IsListed() || !w.isFenced(m.Name) {
			return false
		}
		mark, listed := plan.MarkFor(w.Cluster(), m.Name)
		return listed && mark.Number == 0
	})
}

// fitVolumes refuses the listed machines that would not get the volumes of their config, or adds to their step what
// that costs. A reset keeps their user volumes.
func (w *Workspace) fitVolumes(d *Draft) {
	for _, wave := range d.Waves {
		for i := range wave {
			step := &wave[i]
			if step.Want.Listed == nil || step.Want.Existing != nil {
				continue
			}
			var loss []string
			machineConfig, err := w.redacted.Render(step.Want, cluster.ComponentsAt(plan.KubernetesVersion(w.Cluster(), step.Want.Pool), step.Want.Pool), d.endpoint)
			if err == nil {
				loss, err = metal.FitVolumes(&step.Want, machineConfig, func(uuid string, labels []string) bool {
					return d.consentToLoss(step.Pool, uuid, labels)
				})
			}
			if err != nil {
				d.Refusals = append(d.Refusals, fmt.Sprintf("%s: %v", step.Node, err))
			} else if len(loss) > 0 {
				step.Reason += ", deleting the data on " + strings.Join(loss, ", ")
				step.LocalData = append(step.LocalData, loss...)
			}
		}
	}
}

// consentToLoss reports whether the volumes may go, and puts that on record, so that a plain apply can finish the
// replacement. Consent on record covers only the volumes that its plan named.
func (d *Draft) consentToLoss(pool, uuid string, labels []string) bool {
	targets := d.Operation.Pools[pool].Replace
	i := slices.IndexFunc(targets, func(t api.Target) bool { return t.UUID == uuid })
	switch {
	case i < 0:
		return d.input.DeleteLocalData
	case d.input.Cluster.Pool(pool).LocalData == api.LocalDataDiscard:
		return true
	case d.input.DeleteLocalData:
		targets[i].Volumes = strings.Join(labels, ",")
	}
	named := strings.Split(targets[i].Volumes, ",")
	return !slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(named, label) })
}

// needsMoreConsent allows for the upgrade of listed machines that have just joined with the Talos that they had.
// The first plan has announced it.
func needsMoreConsent(first, next *plan.Plan) bool {
	announced := map[string]bool{}
	for _, step := range first.Steps() {
		announced[step.Node] = announced[step.Node] || step.Want.Listed != nil && step.Want.Erases
	}
	rest := slices.DeleteFunc(slices.Clone(next.Steps()), func(s plan.Step) bool { return s.Action == api.Upgrade && announced[s.Node] })
	return (&plan.Plan{Waves: [][]plan.Step{rest}}).NeedsConsent()
}
