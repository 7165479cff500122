package lifecycle

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
)

// checkLocalData fails if a volume that the plan did not name would go with the machine.
func checkLocalData(ctx context.Context, l *Lifecycle, client ports.Kubernetes, step *plan.Step) error {
	volumes, err := client.LocalVolumes(ctx, step.Node)
	if err != nil {
		return kube.Explain(fmt.Errorf("look for its local volumes: %w", err), "ask for the right to list persistentvolumes")
	}
	late := step.UnnamedVolumes(volumes)
	switch {
	case len(late) == 0:
		return nil
	case step.Settings.LocalData == api.LocalDataDiscard:
		l.Warn(fmt.Sprintf("deleting %s loses its local volumes: %s", step.Node, strings.Join(late, ", ")))
		step.GiveUpVolumes(late)
		return nil
	}
	return hint.With(fmt.Errorf("local volumes have been bound to it since the plan was made: %s", strings.Join(late, ", ")),
		"move their data and run the same command again, or add --delete-local-data to give them up")
}
