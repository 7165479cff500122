package lifecycle

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

type slowQueue struct{ provider.Provider }

func (slowQueue) AwaitTurn(ctx context.Context, _ cluster.Resolved) (context.Context, func(), error) {
	return ctx, func() {}, wait.Pause(ctx, time.Hour)
}

func (slowQueue) Ensure(ctx context.Context, _ cluster.Resolved, _ []byte) (cluster.Machine, error) {
	return cluster.Machine{}, wait.Pause(ctx, 9*time.Minute)
}

type blankRenderer struct{ ports.Renderer }

func (blankRenderer) Render(cluster.Resolved, cluster.Components, string) ([]byte, error) {
	return nil, nil
}

func (blankRenderer) PlatformOf(*api.Pool) provider.Platform { return provider.Platform{} }

func TestTheReadyTimeoutStartsAtAMachinesTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &Lifecycle{Cluster: &api.Cluster{}, Provider: slowQueue{}, Renderer: blankRenderer{}, Fleet: NewFleet(nil), ReadyTimeout: 10 * time.Minute}
		began := time.Now()
		if _, err := l.ensure(t.Context(), plan.Step{}); err != nil || time.Since(began) != 69*time.Minute {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
	})
}
