package converge

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/lifecycle"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// pullsAtOnce spares the registry.
const pullsAtOnce = 16

func upgradesKubernetes(s plan.Step) bool { return s.Action == api.Upgrade && s.Work == plan.Adjust }

// pullWave returns the wave before which the images of a Kubernetes upgrade are pulled, or -1 if there is none. That is
// the first, unless a config is applied ahead of the upgrade, which may repair a node or bring the way to the registry.
func (d *Draft) pullWave() int {
	first := slices.IndexFunc(d.Waves, func(wave []plan.Step) bool { return slices.ContainsFunc(wave, upgradesKubernetes) })
	if first < 0 {
		return -1
	}
	for i := first - 1; i >= 0; i-- {
		if slices.ContainsFunc(d.Waves[i], func(s plan.Step) bool { return s.Configure || s.Repair || s.Action == api.Reboot }) {
			return i + 1
		}
	}
	return 0
}

// pullImages has every node that runs fetch what it will need at the end of the upgrade.
func (r *run) pullImages(ctx context.Context, l *lifecycle.Lifecycle, d *Draft) error {
	last := map[string]plan.Step{}
	for _, step := range d.Steps() {
		if _, answers := d.View.Talos[step.Node]; answers && upgradesKubernetes(step) && step.Want.Existing != nil {
			last[step.Node] = step
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pullsAtOnce)
	for name, step := range last {
		group.Go(func() error {
			defer r.Report.Idle(name)
			if err := panics.Catch(func() error { return l.Pull(ctx, step) }); err != nil {
				return fmt.Errorf("Kubernetes was not upgraded, since %s cannot %w", name, err) //nolint:staticcheck // a name
			}
			return nil
		})
	}
	return group.Wait()
}
