package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// settleTimeout is how long etcd may take to be whole again, as after an election.
const settleTimeout = 2 * time.Minute

// bootstrap starts etcd on m, but only when every control plane answers that it has none.
func bootstrap(ctx context.Context, l *Lifecycle, m cluster.Machine) error {
	l.Progress(m.Name, "bootstrapping etcd")
	err := poll(ctx, func() error {
		for _, name := range l.InitialControlPlanes {
			first, exists := l.Fleet.get(name)
			if !exists {
				return fmt.Errorf("%s is not up", name)
			}
			if running, err := l.Talos.Node(first).RunsEtcd(ctx); err != nil {
				return fmt.Errorf("%s does not say whether it has an etcd: %w", name, err)
			} else if running {
				return nil
			}
		}
		if err := l.Guard(ctx); err != nil {
			return stop{err}
		}
		return l.Talos.Node(m).Bootstrap(ctx, false)
	})
	if err == nil {
		l.Bootstrapped.Store(true)
	}
	return err
}

// awaitEtcd returns the membership once check accepts it.
func (l *Lifecycle) awaitEtcd(ctx context.Context, check func(cluster.Etcd) error) (etcd cluster.Etcd, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, settleTimeout, timeout("etcd did not settle"))
	defer cancel()
	err = poll(ctx, func() error {
		etcd = l.Talos.Etcd(ctx, l.Fleet.ControlPlanes())
		return check(etcd)
	})
	return etcd, err
}

func (l *Lifecycle) awaitVoter(ctx context.Context, step plan.Step) error {
	l.Progress(step.Node, "waiting for etcd")
	return poll(ctx, func() error {
		etcd := l.Talos.Etcd(ctx, l.Fleet.ControlPlanes())
		if etcd.IsHealthyVoter(step.Node) {
			return nil
		}
		if _, member := etcd.Member(step.Node); etcd.Known && !member {
			if err := l.dropDeadMembers(ctx, step); err != nil {
				return stop{err}
			}
		}
		return errors.New("it is no healthy voter in etcd")
	})
}

func (l *Lifecycle) makeRoomInEtcd(ctx context.Context, step plan.Step) error {
	if err := l.dropDeadMembers(ctx, step); err != nil {
		return err
	}
	_, err := l.awaitEtcd(ctx, cluster.Etcd.CheckJoin)
	return err
}

// dropDeadMembers also covers the step's own name, whose member the plan may not have been able to see.
func (l *Lifecycle) dropDeadMembers(ctx context.Context, step plan.Step) error {
	names := step.DeadMembers
	if _, exists := l.Fleet.get(step.Node); !exists && !slices.Contains(names, step.Node) {
		names = append(slices.Clone(names), step.Node)
	}
	for _, name := range names {
		if err := l.leaveEtcd(ctx, name, true); err != nil {
			return err
		}
	}
	return nil
}

// leaveEtcd returns once the survivors no longer list the node. With deadOnly, a healthy member stays.
func (l *Lifecycle) leaveEtcd(ctx context.Context, name string, deadOnly bool) error {
	release, err := l.membership.Take(ctx, "")
	if err != nil {
		return context.Cause(ctx)
	}
	defer release()
	stays := func(etcd cluster.Etcd) bool { return deadOnly && etcd.IsHealthyVoter(name) }
	etcd, err := l.awaitEtcd(ctx, func(etcd cluster.Etcd) error {
		if stays(etcd) {
			return nil
		}
		return etcd.CheckLeave(name)
	})
	if err != nil {
		return fmt.Errorf("%s cannot leave etcd: %w", name, err)
	}
	member, listed := etcd.Member(name)
	if !listed || stays(etcd) {
		return nil
	}
	if err := l.Guard(ctx); err != nil {
		return err
	}

	l.Progress(name, "leaving etcd")
	survivors := slices.DeleteFunc(l.Fleet.ControlPlanes(), func(m cluster.Machine) bool {
		return m.Name == name || !etcd.IsHealthyVoter(m.Name)
	})
	ctx, cancel := l.withReadyTimeout(ctx)
	defer cancel()
	confirm := func() error {
		after := l.Talos.Etcd(ctx, survivors)
		if _, still := after.Member(name); still || !after.Known {
			return errors.New("no survivor confirms it")
		}
		return nil
	}
	if m, exists := l.Fleet.get(name); exists && member.Healthy {
		err = l.Talos.Node(m).LeaveEtcd(ctx)
	} else {
		err = poll(ctx, func() error { return l.Talos.Node(survivors[0]).RemoveMember(ctx, member.ID) })
	}
	if err == nil {
		err = poll(ctx, confirm)
	} else if confirm() == nil {
		// Talos can fail after the member has left, as it does at erasing an etcd_volume.
		err = nil
	}
	if err != nil {
		return fmt.Errorf("take %s out of etcd: %w", name, err)
	}
	return nil
}

// rejoin reboots a drained control plane that has left etcd. Leaving has erased its copy, so it comes back as a new member.
func rejoin(ctx context.Context, l *Lifecycle, step plan.Step, m cluster.Machine) error {
	if err := l.checkRestart(ctx, step); err != nil {
		return err
	}
	waiting, cancel := l.withReadyTimeout(ctx)
	defer cancel()
	err := l.rebootTalos(waiting, m)
	if err == nil {
		err = l.returnToService(ctx, step, m)
	}
	if err != nil && ctx.Err() == nil {
		return hint.With(err, "kubectl pools replace %s builds it anew", m.Name)
	}
	return err
}
