package converge

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// compareConfigs asks each node whose config differs whether the change needs a reboot.
func (w *Workspace) compareConfigs(ctx context.Context, d *Draft) error {
	var mu sync.Mutex
	silent := map[string]string{}
	group, asking := errgroup.WithContext(ctx)
	group.SetLimit(nodeFanOut)
	for _, seat := range d.roster.Members() {
		running, answers := d.View.Talos[seat.Name]
		if !answers {
			continue
		}
		group.Go(func() error {
			versions := running.Kubernetes
			if versions.Kubelet == "" {
				// A config that we did not make may leave the image to Talos.
				versions = d.input.Components(seat)
			}
			want, err := w.renderer.Render(d.findings.Resolved[seat.Name], versions, d.endpoint)
			if err != nil {
				return err
			}
			change, err := w.compareConfig(asking, seat, running, want)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case talos.Unreachable(err) && asking.Err() == nil:
				silent[seat.Name] = err.Error()
			case err != nil:
				return fmt.Errorf("compare the machine config of %s: %w", seat.Name, err)
			case change != nil:
				d.findings.Configs[seat.Name] = *change
			}
			return nil
		})
	}
	err := group.Wait()
	// A node that has gone down since it was observed is as silent as one that went a moment earlier.
	for name, why := range silent {
		delete(d.View.Talos, name)
		d.View.Silent[name] = why
	}
	return err
}

func (w *Workspace) compareConfig(ctx context.Context, seat plan.Seat, running cluster.Talos, want []byte) (*plan.ConfigChange, error) {
	difference, err := talos.Compare(running.Config, want)
	switch {
	case err != nil:
		return nil, err
	case len(difference.Paths) == 0 && running.NextConfig != nil:
		return &plan.ConfigChange{Summary: "drop the config that is staged for the next boot"}, nil
	case len(difference.Paths) == 0:
		return nil, nil
	}
	change := &plan.ConfigChange{
		Summary: "config of " + plan.Shorten(difference.Paths),
		Fixed:   difference.Fixed, Manifests: difference.Manifests, Endpoint: difference.Endpoint && !seat.Machine.Unfinished,
		Replacement: difference.Replacement,
	}
	// Even a dry run would cancel the undoing of a config that someone has on trial. An upgrade reboots anyway.
	upgrades := running.Version != plan.TalosVersion(w.Cluster(), seat.Pool)
	if change.NeedsReboot = bytes.Equal(running.NextConfig, want); seat.Replace || upgrades || change.NeedsReboot {
		return change, nil
	}
	if change.NeedsReboot, err = w.talos.Node(*seat.Machine).NeedsReboot(ctx, want); talos.Rejected(err) {
		change.Rejected, err = err.Error(), nil
	}
	return change, err
}

// checkNewConfigs refuses the pools whose new machines could not be given their config.
func (w *Workspace) checkNewConfigs(d *Draft) {
	checked := map[string]bool{}
	for _, step := range d.Steps() {
		if step.Want.Pool == nil || step.Want.Existing != nil || checked[step.Pool] {
			continue
		}
		checked[step.Pool] = true
		if check := w.renderer.PlatformOf(step.Want.Pool).CheckConfig; check != nil {
			machineConfig, err := w.renderer.Render(step.Want, step.Kubernetes, d.endpoint)
			if err == nil {
				err = check(machineConfig)
			}
			if err != nil {
				d.Refusals = append(d.Refusals, fmt.Sprintf("pool %s: %v", step.Pool, err))
			}
		}
	}
}
