package lifecycle

import (
	"context"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func (l *Lifecycle) syncManifests(ctx context.Context, step plan.Step) error {
	m, _ := l.Fleet.get(step.Node)
	l.Progress(m.Name, "applying the bootstrap manifests")
	ctx, cancel := l.withReadyTimeout(ctx)
	defer cancel()
	var objects []map[string]any
	if err := poll(ctx, func() (err error) {
		objects, err = l.Talos.Node(m).Manifests(ctx)
		return err
	}); err != nil {
		return err
	}
	client, err := l.Kube(ctx)
	if err != nil {
		return err
	}
	return client.ApplyManifests(ctx, objects)
}
