package converge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/lifecycle"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// An outcome is what became of a step.
type outcome struct {
	api.Step
	// state is empty for a step that was done.
	state string
}

// execute runs the waves in order. After a failure it lets the steps under way end, and starts no others.
func (r *run) execute(ctx context.Context, d *Draft) error {
	l := r.lifecycle(d)
	defer func() {
		r.machines = l.Fleet.Machines()
		r.bootstrapped = l.Bootstrapped.Load()
	}()
	first := len(r.outcomes)
	for _, step := range d.Steps() {
		r.outcomes = append(r.outcomes, outcome{step.Step, "not run"})
	}
	if err := r.prepare(ctx, d); err != nil {
		return err
	}
	outcomes := r.outcomes[first:]
	pullWave := d.pullWave()
	for i, wave := range d.Waves {
		// The first plan of a run has had them pulled before its intent was recorded, if it could.
		if i == pullWave && (i > 0 || first > 0) {
			if err := r.pullImages(ctx, l, d); err != nil {
				return err
			}
		}
		if err := r.protectEtcd(ctx, l, d, i); err != nil {
			return err
		}
		if err := r.executeWave(ctx, l, wave, outcomes); err != nil {
			return err
		}
		outcomes = outcomes[len(wave):]
	}
	return nil
}

func (r *run) prepare(ctx context.Context, d *Draft) error {
	var wanted []cluster.Resolved
	for _, step := range d.Steps() {
		if step.Work == plan.Join || step.Work == plan.Rebuild || step.Work == plan.Recover {
			wanted = append(wanted, step.Want)
		}
	}
	if err := r.registerSchematics(ctx, d); err != nil || len(wanted) == 0 {
		return err
	}
	const subject = "provider"
	r.Report.Progress(subject, "preparing images and networks")
	defer r.Report.Idle(subject)
	if err := r.provider.Prepare(ctx, wanted); err != nil || d.View.Kubernetes.Known {
		return err
	}
	// The way to the API may have been made just now.
	inventory, err := r.provider.Observe(ctx, nil)
	if err == nil {
		r.publicAPI = inventory.PublicAPI
	}
	return err
}

func (r *run) lifecycle(d *Draft) *lifecycle.Lifecycle {
	fleet := lifecycle.NewFleet(d.View.Machines)
	l := &lifecycle.Lifecycle{
		Cluster: r.Cluster(), Provider: r.provider, Talos: lifecycle.TalosClient{Client: r.talos.Through(fleet.ControlPlanes)}, Renderer: r.renderer,
		Observed: &d.View.Observed, Fleet: fleet,
		Guard: r.guard, Progress: r.Report.Progress, Warn: r.Report.Warn, ReadyTimeout: r.options.ReadyTimeout, Healing: r.options.Unattended != nil,
		Replacing: is[Replace](r.job),
	}
	if d.Operation.CreateManifests {
		l.Manifests = r.Cluster().Kubernetes.Manifests
	}
	l.Bootstrapped.Store(d.input.Bootstrapped())
	for _, node := range d.membership[0].Members {
		l.InitialControlPlanes = append(l.InitialControlPlanes, node.Name)
	}
	var mu sync.Mutex
	l.Kube = func(ctx context.Context) (_ lifecycle.Kubernetes, err error) {
		mu.Lock()
		defer mu.Unlock()
		target := r.target(fleet.ControlPlanes())
		if len(target.Servers) == 0 && !r.kube.Usable() {
			return nil, errors.New("the cluster has no control plane yet")
		} else if len(target.Servers) == 0 {
			return r.kube, nil
		}
		endpoint := target.Servers[0]
		// Minted credentials that go straight to one control plane would go down with it.
		if !r.kube.Usable() || r.kube.Context == kube.Minted && r.kube.Server() != endpoint && !d.View.Kubernetes.Known {
			// With no machines to know it by, the server is not asked whether it is up.
			target.UUIDs = nil
			r.kube, _, err = kube.Mint(ctx, target, []string{endpoint})
		}
		return r.kube, err
	}
	return l
}

// prune deletes our leftovers, once no step can be in the middle of making them.
func (r *run) prune(ctx context.Context, d *Draft) error {
	// A run that was killed after its last step may have left its pruning.
	if len(d.View.Leftovers) == 0 && r.Operation.Command == "" && !is[Destroy](r.job) {
		return nil
	}
	if err := r.guard(ctx); err != nil {
		return err
	}
	var err error
	r.lockHolder.exclusively(func() {
		// What another run is in the middle of making would look left over.
		if r.lockHolder.alone() {
			err = r.provider.Prune(ctx, slices.Collect(maps.Values(d.findings.Resolved)))
		}
	})
	if err != nil {
		return fmt.Errorf("delete the leftovers: %w", err)
	}
	return nil
}
