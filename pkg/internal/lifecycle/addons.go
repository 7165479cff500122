package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

const controlPlaneRecheck = 10 * time.Second

func changeAddon(ctx context.Context, l *Lifecycle, step plan.Step) error {
	if !l.Observed.Kubernetes.Known {
		l.Progress(step.Node, "waiting for Kubernetes")
		if err := awaitFirstControlPlane(ctx, l); err != nil {
			return err
		}
	}
	client, err := l.Kube(ctx)
	if err != nil {
		return err
	}
	if step.Work == plan.ApplyAddon {
		l.Progress(step.Node, "applying")
		return client.ApplyAddon(ctx, step.Addon)
	}
	if err := l.Guard(ctx); err != nil {
		return err
	}
	l.Progress(step.Node, "deleting")
	return client.RemoveAddon(ctx, step.Addon.Name)
}

// awaitFirstControlPlane returns once the first control plane of a new cluster has a Node, Ready or not.
func awaitFirstControlPlane(ctx context.Context, l *Lifecycle) error {
	// That machine has one timeout to be made, one to boot and one to register.
	ctx, cancel := context.WithTimeoutCause(ctx, 3*l.ReadyTimeout, errors.New("the Kubernetes API has not come up"))
	defer cancel()
	return poll(ctx, func() error {
		m, exists := l.Fleet.get(l.InitialControlPlanes[0])
		if !exists {
			return errors.New("the first control plane has no machine")
		}
		client, err := l.Kube(ctx)
		if err != nil {
			return err
		}
		// A half-made first control plane may be replaced meanwhile, so it is looked up again now and then.
		attempt, cancel := context.WithTimeout(ctx, controlPlaneRecheck)
		defer cancel()
		return client.AwaitNode(attempt, m.Ref, func(cluster.Node) string { return "" })
	})
}
