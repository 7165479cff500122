package lifecycle

import (
	"context"
	"fmt"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// adopt marks a machine first, so that whatever a kill leaves is an ordinary difference for apply.
func adopt(ctx context.Context, l *Lifecycle, step plan.Step) error {
	if m, _ := l.Fleet.get(step.Node); step.Mark {
		l.Progress(m.Name, "marking the machine")
		if err := provider.Adopt(ctx, l.Provider, m); err != nil {
			return fmt.Errorf("mark the machine: %w", err)
		}
	}
	return l.adjust(ctx, step)
}
