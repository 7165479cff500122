package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
)

// heartbeatWait outlasts two renewals of a kubelet's lease.
const heartbeatWait = 22 * time.Second

// rebootOnly restarts a node with the config and the Talos that it has.
func rebootOnly(ctx context.Context, l *Lifecycle, step plan.Step) error {
	m, _ := l.Fleet.get(step.Node)
	client, err := l.Kube(ctx)
	if err != nil {
		return err
	}
	// A killed run may have rebooted it so lately that its Node does not show that.
	if id, err := l.Talos.Node(m).BootID(ctx); err == nil && !step.Undrained && step.Boot.ID != "" && id != step.Boot.ID && l.Observed.Kubernetes.Nodes[m.Name].OurCordon {
		return l.returnToService(ctx, step, m)
	}
	drains := !step.Boot.Hard || carriesLoad(ctx, l, client, step, m)
	if drains {
		if err := l.checkRestart(ctx, step); err != nil {
			return err
		}
		if err := l.takeOutOfService(ctx, client, step, m); err != nil {
			return err
		}
	}
	if drains || l.Talos.Etcd(ctx, l.Fleet.ControlPlanes()).IsHealthyVoter(m.Name) {
		err = l.checkRestart(ctx, step)
	}
	if err == nil && step.Boot.Hard {
		m, err = reset(ctx, l, step, m)
	} else if err == nil {
		waiting, cancel := l.withReadyTimeout(ctx)
		defer cancel()
		err = l.rebootTalos(waiting, m)
	}
	if err == nil {
		err = l.returnToService(ctx, step, m)
	}
	// After an interrupt the node may be on its way down, and our cordon tells the next run to wait for it.
	if err != nil && ctx.Err() == nil && drains {
		return l.putBack(ctx, client, m, err)
	}
	return err
}

// carriesLoad goes by the kubelet's heartbeat, since a Node stays Ready for most of a minute after its machine has hung.
func carriesLoad(ctx context.Context, l *Lifecycle, client ports.Kubernetes, step plan.Step, m cluster.Machine) bool {
	node, err := client.Node(ctx, m.Name)
	if err != nil {
		// Where the plan has promised a drain, that is to fail first.
		return !step.Undrained
	}
	if node == nil || !node.Ready {
		return false
	}
	if _, err := l.Talos.Node(m).BootID(ctx); err == nil {
		return true
	}
	l.Progress(m.Name, "listening for its kubelet")
	listening, cancel := context.WithTimeout(ctx, heartbeatWait)
	defer cancel()
	return l.awaitHeartbeat(listening, m.Name) == nil || listening.Err() == nil || !isUp(ctx, client) && !step.Undrained
}

func reset(ctx context.Context, l *Lifecycle, step plan.Step, m cluster.Machine) (cluster.Machine, error) {
	if err := l.Guard(ctx); err != nil {
		return m, err
	}
	l.Progress(m.Name, "resetting")
	if err := l.Provider.CutPower(ctx, m.Ref); err != nil {
		return m, fmt.Errorf("cut the power: %w", err)
	}
	started, err := l.ensure(ctx, step)
	if err != nil {
		return m, hint.With(fmt.Errorf("start the machine: %w", err), "it is off; run the same command to start it")
	}
	return started, nil
}
