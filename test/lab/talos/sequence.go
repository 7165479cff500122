package talos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// A sequence takes a node down, after the call that asked for it was answered.
type sequence struct {
	name  string
	stage runtime.MachineStage
	how   disruption
	drain bool
	// prepare may call the sequence off.
	prepare func() error
	// finish changes the disk once the node is down. It has the lock.
	finish func()
	reboot bool
}

// begin returns the actor id that the sequence's events carry.
func (n *node) begin(call context.Context, s sequence) string {
	actor := uuid.NewString()
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	if n.m.node != n || n.stage != runtime.MachineStageUnknown {
		n.m.logf("%s failed: another sequence is running", s.name)
		return actor
	}
	n.m.logf("%s via API", s.name)
	n.stage = s.stage
	// Talos's own drain honours no budget for long, so it does not excuse the client.
	n.m.judgePods(s.how)
	n.alarm.Ring()
	kubelet := n.kubelet
	n.w.spawn(func() { n.runSequence(call, s, actor, kubelet) })
	return actor
}

func (n *node) runSequence(call context.Context, s sequence, actor string, kubelet *kube.Kubelet) {
	// Told that a reboot has begun or that the services stop, talosctl looks away for a second, which a real boot
	// outlasts and this one may not. Without those two events it keeps looking until the connection breaks.
	if s.name != "reboot" {
		n.events.publish(actor, &machineapi.SequenceEvent{Sequence: s.name, Action: machineapi.SequenceEvent_START})
	}
	if s.drain {
		kubelet.Drain(n.ctx)
	}
	if s.prepare != nil {
		if err := s.prepare(); err != nil {
			n.m.logf("%s failed: %v", s.name, err)
			n.events.publish(actor, &machineapi.SequenceEvent{
				Sequence: s.name, Action: machineapi.SequenceEvent_NOOP,
				Error: &common.Error{Code: common.Code_FATAL, Message: "sequence failed: " + err.Error()},
			})
			// Talos reboots after a sequence that failed, with its disk as it was.
			s = sequence{how: rebooted, reboot: true}
		}
	}
	// talosctl subscribes while it makes the call, so the event that it waits for must not come at once.
	if s.how != rebooted && kube.Sleep(n.ctx, time.Second) {
		n.events.publish(actor, &machineapi.TaskEvent{Task: "stopAllServices", Action: machineapi.TaskEvent_START})
	}
	if !n.afterAnswer(call) {
		return
	}
	n.handOverLeadership()
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	if n.m.node != n {
		return
	}
	n.m.judgeQuorum(s.how)
	n.m.halt()
	if s.finish != nil {
		s.finish()
	}
	if s.reboot {
		n.m.kexec = true
		n.m.boot(n.hardware)
	}
}

// handOverLeadership is what etcd does when it is asked to stop.
func (n *node) handOverLeadership() {
	var member *member
	n.w.locked(func() { member = n.etcd.member })
	if member.isVoter() {
		if err := member.Server.TryTransferLeadershipOnShutdown(); err != nil {
			n.m.logf("etcd: %v", err)
		}
	}
}

func (machineService) Reboot(ctx context.Context, _ *machineapi.RebootRequest) (*machineapi.RebootResponse, error) {
	actor := target(ctx).begin(ctx, sequence{name: "reboot", stage: runtime.MachineStageRebooting, how: rebooted, reboot: true})
	return &machineapi.RebootResponse{Messages: []*machineapi.Reboot{{ActorId: actor}}}, nil
}

func (machineService) Shutdown(ctx context.Context, in *machineapi.ShutdownRequest) (*machineapi.ShutdownResponse, error) {
	actor := target(ctx).begin(ctx, sequence{name: "shutdown", stage: runtime.MachineStageShuttingDown, how: stopped, drain: !in.Force})
	return &machineapi.ShutdownResponse{Messages: []*machineapi.Shutdown{{ActorId: actor}}}, nil
}

func (machineService) Reset(ctx context.Context, in *machineapi.ResetRequest) (*machineapi.ResetResponse, error) {
	n := target(ctx)
	if err := n.checkUserDisks(in); err != nil {
		return nil, err
	}
	userDisksOnly := in.Mode == machineapi.ResetRequest_USER_DISKS
	if userDisksOnly && len(in.SystemPartitionsToWipe) > 0 {
		return nil, errors.New("reset failed: invalid input, wipe mode USER_DISKS doesn't support SystemPartitionsToWipe parameter")
	}
	all, wipe := !userDisksOnly && len(in.SystemPartitionsToWipe) == 0, map[string]bool{}
	for _, partition := range in.SystemPartitionsToWipe {
		switch partition.Label {
		case constants.StatePartitionLabel, constants.EphemeralPartitionLabel, constants.MetaPartitionLabel:
			wipe[partition.Label] = partition.Wipe
		default:
			return nil, fmt.Errorf("failed to get volume status with label %q", partition.Label)
		}
	}
	n.m.reportLoss(func() (data []string) {
		if all {
			data = n.m.userVolumes(func(t *gpt, _ *partition) bool { return n.m.iso == nil || t.disk == n.m.systemDisk })
		}
		if all || wipe[constants.EphemeralPartitionLabel] {
			data = append(data, n.m.localVolumes()...)
		}
		return data
	})
	s := sequence{name: "reset", stage: runtime.MachineStageResetting, how: wiped, drain: in.Graceful, reboot: in.Reboot, finish: func() {
		if n.m.resets++; all {
			n.m.wipeSystemDisk()
		}
		if wipe[constants.EphemeralPartitionLabel] {
			n.m.wipeEphemeral()
			n.m.dropPartition(constants.EphemeralPartitionLabel)
		}
		if wipe[constants.StatePartitionLabel] {
			n.m.wipeState()
			n.m.dropPartition(constants.StatePartitionLabel)
		}
		if wipe[constants.MetaPartitionLabel] {
			n.m.meta = nil
		}
		n.m.wipeUserDisks(in.UserDisksToWipe)
	}}
	if _, cfg := n.current(); in.Graceful && isControlPlane(cfg) {
		s.prepare = func() error { return n.leaveEtcd(n.ctx) }
	}
	return &machineapi.ResetResponse{Messages: []*machineapi.Reset{{ActorId: n.begin(ctx, s)}}}, nil
}
