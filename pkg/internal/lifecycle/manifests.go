package lifecycle

import (
	"context"
	"fmt"
	"reflect"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
)

// syncManifests does what Talos leaves out: it creates its objects, and never updates or deletes one.
func syncManifests(ctx context.Context, l *Lifecycle, step plan.Step) error {
	m, _ := l.Fleet.get(step.Node)
	client, err := l.Kube(ctx)
	if err != nil {
		return err
	}
	manifests, err := readManifests(ctx, l, m)
	if err != nil {
		return err
	}
	// A setting that was taken out leaves nothing to know late manifests by, so they are read until they stay the same.
	for applied := (cluster.Manifests{}); !reflect.DeepEqual(applied.Talos, manifests.Talos); {
		if err := rollOut(ctx, l, client, m, manifests); err != nil {
			return err
		}
		applied = manifests
		if manifests, err = readManifests(ctx, l, m); err != nil {
			return err
		}
	}
	if !step.RemoveCoreDNS {
		return nil
	}
	if err := l.Guard(ctx); err != nil {
		return err
	}
	kept, err := client.RemoveCoreDNS(ctx, manifests)
	if err != nil {
		return kube.Explain(fmt.Errorf("delete CoreDNS: %w", err), kube.NeedsAdmin)
	}
	if kept != "" {
		l.Warn("CoreDNS was not deleted, since " + kept)
	}
	return nil
}

func readManifests(ctx context.Context, l *Lifecycle, m cluster.Machine) (manifests cluster.Manifests, err error) {
	ctx, cancel := l.withReadyTimeout(ctx)
	defer cancel()
	err = poll(ctx, func() (err error) {
		manifests, err = l.Talos.Node(m).Manifests(ctx)
		return err
	})
	if err != nil {
		return manifests, hint.With(fmt.Errorf("read the bootstrap manifests: %w", err), "see kubectl pools talosctl -- -n %s logs controller-runtime", m.Name)
	}
	return manifests, nil
}

func rollOut(ctx context.Context, l *Lifecycle, client ports.Kubernetes, m cluster.Machine, manifests cluster.Manifests) error {
	l.Progress(m.Name, "applying the bootstrap manifests")
	workloads, kept, err := client.ApplyManifests(ctx, manifests.Talos)
	if err != nil {
		return kube.Explain(fmt.Errorf("apply the bootstrap manifests: %w", err), kube.NeedsAdmin)
	}
	for _, why := range kept {
		l.Warn(why)
	}
	for _, workload := range workloads {
		l.Progress(m.Name, fmt.Sprintf("waiting for %s to roll out", workload.Name))
		if err := awaitRollout(ctx, l, client, workload); err != nil {
			return kube.ExplainOr(fmt.Errorf("roll out %s: %w", workload, err), kube.NeedsAdmin, "remove that cause or take the change back, then run kubectl pools apply")
		}
	}
	return nil
}

// awaitRollout gives each pod the ready timeout, since a DaemonSet takes one node at a time.
func awaitRollout(ctx context.Context, l *Lifecycle, client ports.Kubernetes, workload kube.Workload) error {
	for ready := 0; ; {
		var rollout kube.Rollout
		waiting, cancel := l.withReadyTimeout(ctx)
		err := poll(waiting, func() (err error) {
			if rollout, err = client.AdvanceRollout(waiting, workload); err != nil || rollout.Ready > ready {
				return err
			}
			return rollout.Unmet
		})
		cancel()
		if err != nil {
			return err
		}
		ready = rollout.Ready
		if rollout.Unmet != nil {
			continue
		}
		if rollout.Waiting != "" {
			l.Warn(fmt.Sprintf("%s is up to date, but %s", workload, rollout.Waiting))
		}
		return nil
	}
}

func updateObject(ctx context.Context, l *Lifecycle, step plan.Step) error {
	client, err := l.Kube(ctx)
	if err == nil {
		err = client.UpdateSecrets(ctx, step.Object)
	}
	if err != nil {
		return kube.ExplainOr(err, kube.NeedsAdmin, "correct the value, which under a Secret's data must be base64, or change that object with kubectl; then run the same command")
	}
	return nil
}
