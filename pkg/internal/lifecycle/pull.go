package lifecycle

import (
	"context"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Pull has a node fetch the images of the config that a step is going to give it.
func (l *Lifecycle) Pull(ctx context.Context, step plan.Step) error {
	m, _ := l.Fleet.get(step.Node)
	machineConfig, err := l.render(step)
	if err != nil {
		return err
	}
	images, err := talos.NewImages(l.Observed.Talos[m.Name].Config, machineConfig)
	if err != nil {
		return err
	}
	return l.pull(ctx, m, images)
}

// pull comes before a config, since Talos stops what runs before it looks for the new image.
func (l *Lifecycle) pull(ctx context.Context, m cluster.Machine, images []talos.Image) error {
	if len(images) == 0 {
		return nil
	}
	l.Progress(m.Name, "pulling images")
	if err := l.Talos.Node(m).Pull(ctx, images); err != nil {
		return hint.With(err, "%s keeps the config that it has; check the version, kubernetes.image_prefix and the registry", m.Name)
	}
	return nil
}
