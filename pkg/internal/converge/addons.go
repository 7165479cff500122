package converge

import (
	"context"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// observeAddons asks even if none is wanted, since one may have been taken out of cluster.yaml.
func (w *Workspace) observeAddons(ctx context.Context, v *View) {
	if w.renderer.Platform.Addons != nil && v.Kubernetes.Known {
		v.Addons = v.Kube.Addons(ctx)
	}
}

func (w *Workspace) wantedAddons(d *Draft) plan.WantedAddons {
	offer := w.renderer.Platform.Addons
	if offer == nil {
		return plan.WantedAddons{}
	}
	wanted := plan.WantedAddons{Now: offer(d.input.RunningKubernetes()), Upgraded: offer(w.Cluster().Kubernetes.Version)}
	if d.View.Kube == nil {
		for _, addons := range [][]cluster.Addon{wanted.Now, wanted.Upgraded} {
			for i := range addons {
				addons[i].Hash, addons[i].Refusal = addons[i].Summary, ""
			}
		}
	}
	return wanted
}

// addonsFromSnapshot lets summaries stand in for hashes, which need the secrets.
func (w *Workspace) addonsFromSnapshot() cluster.Addons {
	addons := cluster.Addons{Known: true, Applied: map[string]cluster.AppliedAddon{}}
	for name, summary := range w.Snapshot.Addons {
		addons.Applied[name] = cluster.AppliedAddon{Summary: summary, Hash: summary}
	}
	return addons
}

// addonSummaries returns what the snapshot records of the add-ons.
func (w *Workspace) addonSummaries(v *View) map[string]string {
	if !v.Addons.Known {
		return w.Snapshot.Addons
	}
	summaries := map[string]string{}
	for name, applied := range v.Addons.Applied {
		summaries[name] = applied.Summary
		if applied.Hash == "" {
			summaries[name] = ""
		}
	}
	return summaries
}

// checkAddons refuses a plan that would overwrite what somebody else has installed.
func (d *Draft) checkAddons(ctx context.Context) {
	for _, step := range d.Steps() {
		if step.Work != plan.ApplyAddon || !d.View.Kubernetes.Known {
			continue
		}
		if err := d.View.Kube.CheckAddon(ctx, step.Addon); err != nil && !slices.Contains(d.Refusals, err.Error()) {
			d.Refusals = append(d.Refusals, err.Error())
		}
	}
}
