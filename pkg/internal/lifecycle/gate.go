package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// steadyFor is how long the conditions must hold without a break. A storage system takes a moment to notice the
// node that has just gone or come.
const steadyFor = 3 * time.Second

// passGate waits until all of a pool's wait_for conditions hold at once.
func passGate(ctx context.Context, l *Lifecycle, client ports.Kubernetes, node string, conditions []api.WaitFor) error {
	var checks []func(context.Context) error
	for _, condition := range conditions {
		check, err := client.Checker(ctx, condition)
		if err != nil {
			return err
		}
		checks = append(checks, check)
	}
	began, upset := time.Now(), time.Now()
	for len(checks) > 0 {
		holds := true
		for i, check := range checks {
			err := check(ctx)
			if err == nil {
				continue
			}
			if limit := conditions[i].Timeout; time.Since(began) > limit {
				return fmt.Errorf("timed out after %s: %w", limit, err)
			}
			l.Progress(node, "waiting for wait_for: "+err.Error())
			holds, upset = false, time.Now()
		}
		if holds && time.Since(upset) >= steadyFor {
			break
		}
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}
