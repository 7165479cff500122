package converge

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// compareConfigs asks each node whose config differs whether the change needs a reboot.
func (w *Workspace) compareConfigs(ctx context.Context, d *Draft) error {
	var mu sync.Mutex
	silent := map[string]string{}
	components := d.input.Components(d.membership)
	group, asking := errgroup.WithContext(ctx)
	group.SetLimit(nodeFanOut)
	for _, node := range d.membership.Members() {
		running, answers := d.View.Talos[node.Name]
		// A listed machine that has moved to another pool answers under a name that has no machine there yet.
		if !answers || node.Machine == nil {
			continue
		}
		compare := func() error {
			want, err := w.renderer.Render(d.findings.Resolved[node.Name], components[node.Name], d.endpoint)
			if err != nil {
				return err
			}
			change, err := w.compareConfig(asking, node, running, want)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case talos.Unreachable(err) && asking.Err() == nil:
				silent[node.Name] = err.Error()
			case err != nil:
				return fmt.Errorf("compare the machine config of %s: %w", node.Name, err)
			case change != nil:
				d.findings.Configs[node.Name] = *change
			}
			return nil
		}
		group.Go(func() error { return panics.Catch(compare) })
	}
	err := group.Wait()
	// A node that has gone down since it was observed is as silent as one that went a moment earlier.
	for name, why := range silent {
		delete(d.View.Talos, name)
		d.View.Silent[name] = why
	}
	if err != nil || len(d.findings.Configs) == 0 {
		return err
	}
	return w.readUnhealthyConfigs(d, components)
}

// readUnhealthyConfigs lets the planner see which changes the unhealthy nodes have already.
func (w *Workspace) readUnhealthyConfigs(d *Draft, components map[string]cluster.Components) error {
	d.findings.Unhealthy = map[string]cluster.Settings{}
	for _, r := range d.membership {
		for _, node := range slices.DeleteFunc(slices.Concat(r.Members, r.Leaving), func(s plan.DesiredNode) bool { return !d.input.IsSuspect(s) }) {
			machineConfig, err := w.likelyConfig(d, node, components[node.Name])
			if err == nil && machineConfig != nil {
				d.findings.Unhealthy[node.Name], err = talos.SettingsOf(machineConfig)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// likelyConfig returns the config that an unhealthy node has or may have, or nil if it is not the wanted one and unknown.
func (w *Workspace) likelyConfig(d *Draft, node plan.DesiredNode, versions cluster.Components) ([]byte, error) {
	if running, answers := d.View.Talos[node.Name]; answers {
		return running.Config, nil
	}
	want, stays := d.findings.Resolved[node.Name]
	recorded, _ := d.input.Recorded(node.Name)
	// The change may be why a running machine does not answer. Of one that is off or unreachable, the snapshot tells.
	if stays && (d.input.IsBroken(node) || recorded.ConfigHash != "" && recorded.ConfigHash == d.configHash(w, node.Name, versions)) {
		return w.renderer.Render(want, versions, d.endpoint)
	}
	return nil, nil
}

func (w *Workspace) compareConfig(ctx context.Context, node plan.DesiredNode, running cluster.Talos, want []byte) (*plan.ConfigChange, error) {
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
		Fixed:   difference.Fixed, Manifests: difference.Manifests, Endpoint: difference.Endpoint && !node.Machine.Unfinished,
		Replacement: difference.Replacement, Settings: difference.Settings,
		DisablesCoreDNS: difference.DisablesCoreDNS, EnablesCoreDNS: difference.EnablesCoreDNS,
	}
	// Even a dry run would cancel the undoing of a config that someone has on trial. An upgrade reboots anyway.
	upgrades := running.Version != plan.TalosVersion(w.Cluster(), node.Pool)
	change.NeedsReboot = bytes.Equal(running.NextConfig, want)
	if node.Replace || upgrades || change.NeedsReboot {
		return change, nil
	}
	if change.NeedsReboot, err = w.talos.Node(*node.Machine).NeedsReboot(ctx, want); talos.Rejected(err) {
		change.Rejected, err = err.Error(), nil
	}
	change.NeedsReboot = change.NeedsReboot || difference.Reboot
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
