package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A chore is a request about machines that stay. It leaves alone what else cluster.yaml or an unfinished run wants.
type chore interface {
	// concerns reports whether the chore may touch the machine.
	concerns(in *Input, m *cluster.Machine) bool
	plan(b *builder, nodes []DesiredNode)
}

func (c *chooser) beginChore(subject string) {
	c.Scope, c.Subject = Scope{Chore: true, MembershipOnly: true}, subject
}

// isChoreOf takes the name of a machine that exists.
func isChoreOf(in *Input, node string) bool {
	request, is := in.Request.(chore)
	return is && request.concerns(in, in.Observed.Machine(node))
}

func planChore(in *Input, membership Membership, findings Findings) *Plan {
	narrow := newBuilder(in, membership, findings)
	checkOwnership(narrow)

	// The builder's rules ask whether a pool is covered.
	whole := *in
	whole.Scope = Scope{}
	b := newBuilder(&whole, membership, findings)
	b.plan.Operation, b.plan.Refusals, b.said = in.Operation, narrow.plan.Refusals, narrow.said

	request := in.Request.(chore)
	reboot, _ := request.(Reboot)
	nodes := slices.DeleteFunc(membership.Members(), func(node DesiredNode) bool { return node.Machine == nil || !request.concerns(in, node.Machine) })
	switch {
	case !b.bootstrapped && len(in.Observed.Machines) > 0 && !reboot.Hard:
		b.refuse("cluster %s does not exist yet; run kubectl pools apply first", b.Cluster.Name)
	case in.Operation.Restore != nil:
		refuseDuringRestore(b)
	case in.Observed.Rotation.Phase != cluster.NotRotating && !reboot.Hard && !Is[Evacuate](in.Request):
		refuseDuringRotation(b)
	default:
		for _, node := range nodes {
			checkNode(b, node)
		}
		request.plan(b, nodes)
	}
	if len(b.plan.Waves)+len(b.plan.Refusals) == 0 {
		b.plan.UpToDate = planChanges(&whole, membership, findings).UpToDate
	}
	warnOfPending(b)
	return &b.plan
}

// checkSettled refuses a node that an unfinished run is making or replacing.
func checkSettled(b *builder, node DesiredNode) bool {
	if node.Replace || node.Surge || node.Machine.Unfinished {
		b.refuse("%s is being made or replaced; finish that with kubectl pools apply first", node.Name)
		return false
	}
	return true
}

// startStopped starts those of the nodes that are off. Control planes start together, since none may reach quorum alone.
func startStopped(b *builder, nodes []DesiredNode) (steps []Step) {
	for _, node := range nodes {
		if node.Machine.Power != cluster.Stopped || node.Machine.Unfinished {
			continue
		}
		if step, ok := b.joinStep(node); ok {
			steps = append(steps, step)
			if node.Pool.IsControlPlane() {
				b.etcd = b.etcd.With(node.Name)
			}
		}
	}
	b.wave(steps...)
	return steps
}
