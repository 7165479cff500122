package lifecycle

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// checkLocalData fails if a volume that the plan did not name would go with the machine.
func (l *Lifecycle) checkLocalData(ctx context.Context, client Kubernetes, step *plan.Step) error {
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
	return fmt.Errorf("local volumes have been bound to it since the plan was made: %s\n"+
		"hint: move their data and run the same command again, or add --delete-local-data to give them up", strings.Join(late, ", "))
}
