package lifecycle

import (
	"context"
	"fmt"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// migrate takes a machine to another host, and returns once its node is in service there.
func migrate(ctx context.Context, l *Lifecycle, step plan.Step) (err error) {
	m, _ := l.Fleet.get(step.Node)
	if step.Want.Move.Live {
		// One that was unwell before is no better for the move.
		if err := move(ctx, l, step); err != nil || l.Observed.Unhealthy(&m) != "" {
			return err
		}
		m, _ = l.Fleet.get(step.Node)
		return l.returnToService(ctx, step, m)
	}
	if err = shutDown(ctx, l, step); err != nil {
		return err
	}
	if err = move(ctx, l, step); err == nil {
		m, err = l.ensure(ctx, step)
	}
	if err != nil {
		return fmt.Errorf("%w\n%s is off, with its disks; the same command goes on from there", err, step.Node)
	}
	return l.returnToService(ctx, step, m)
}

// move has no timeout of ours, since it takes as long as the disks are large.
func move(ctx context.Context, l *Lifecycle, step plan.Step) error {
	if err := l.Guard(ctx); err != nil {
		return err
	}
	m, _ := l.Fleet.get(step.Node)
	to := step.Want.Move.To
	l.Progress(m.Name, "migrating to "+to)
	if err := provider.Move(ctx, l.Provider, step.Want); err != nil {
		return fmt.Errorf("migrate to %s: %w", to, err)
	}
	m.Host, m.Zone, m.Maintenance = to, to, false
	l.Fleet.put(m)
	return nil
}

// shutDown leaves our cordon in place, which the step that starts the machine lifts.
func shutDown(ctx context.Context, l *Lifecycle, step plan.Step) error {
	m, _ := l.Fleet.get(step.Node)
	client, err := l.Kube(ctx)
	if err == nil {
		err = l.checkRestart(ctx, step)
	}
	if err == nil {
		err = l.takeOutOfService(ctx, client, step, m)
	}
	if err != nil {
		return err
	}
	if err = l.checkRestart(ctx, step); err == nil {
		l.Progress(m.Name, "shutting down")
		err = l.Provider.Stop(ctx, m.Ref)
	}
	if err != nil {
		return l.putBack(ctx, client, m, fmt.Errorf("shut down: %w", err))
	}
	m.Power = cluster.Stopped
	l.Fleet.put(m)
	return nil
}
