package converge

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// checkRemovals refuses a plan that relies on something which its version of Kubernetes has removed.
func (w *Workspace) checkRemovals(ctx context.Context, d *Draft) error {
	if err := w.checkRemovedSettings(d); err != nil {
		return err
	}
	return d.checkRemovedAPIs(ctx)
}

// checkRemovedSettings judges the configs that the steps deliver, and not those that the nodes have.
func (w *Workspace) checkRemovedSettings(d *Draft) error {
	// Nodes that agree in these have the same patches and versions.
	type kind struct {
		pool     string
		listed   *api.Machine
		versions cluster.Components
	}
	checked := map[kind]bool{}
	for _, step := range d.Steps() {
		delivers := step.Configure || step.Work == plan.Restart || step.Want.Existing == nil
		k := kind{step.Pool, step.Want.Listed, step.Kubernetes}
		if step.Want.Pool == nil || !delivers || checked[k] {
			continue
		}
		checked[k] = true
		machineConfig, err := w.renderer.Render(step.Want, step.Kubernetes, d.endpoint)
		if err != nil {
			d.refuse(fmt.Sprintf("pool %s: %v", step.Pool, err))
			continue
		}
		settings, err := talos.RemovedSettings(machineConfig)
		if err != nil {
			return err
		}
		for _, setting := range settings {
			d.refuse(fmt.Sprintf("pool %s: %s", step.Pool, setting))
		}
	}
	return nil
}

// checkRemovedAPIs asks Kubernetes only if an API server is to move to another minor version.
func (d *Draft) checkRemovedAPIs(ctx context.Context) error {
	var from api.Version
	for _, running := range d.View.Talos {
		from = cluster.Oldest(from, running.Kubernetes.APIServer)
	}
	to := 0
	for _, step := range d.Steps() {
		if step.Action == api.Upgrade {
			to = max(to, cluster.Minor(step.Kubernetes.APIServer))
		}
	}
	i := slices.IndexFunc(cluster.Removals, func(r cluster.Removal) bool { return r.Minor == to })
	if i < 0 || cluster.Minor(from) >= to || !d.View.Kubernetes.Known {
		return nil
	}
	used, err := d.View.Kube.InUse(ctx, cluster.Removals[i].Resources)
	if err != nil {
		err = fmt.Errorf("look for APIs that Kubernetes v1.%d removes, with %s: %w", to, d.View.Describe(), err)
		return kube.Explain(err, "nothing was changed; "+kube.NeedsAdmin)
	}
	for _, resource := range used {
		d.refuse(fmt.Sprintf("Kubernetes v1.%d has removed the API %s, which has objects; delete them, or first serve a later version with the API server's runtime-config", to, resource))
	}
	return nil
}

func (d *Draft) refuse(reason string) {
	if !slices.Contains(d.Refusals, reason) {
		d.Refusals = append(d.Refusals, reason)
	}
}
