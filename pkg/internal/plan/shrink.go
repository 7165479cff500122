package plan

import (
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func (b *builder) shrink(r PoolRoster) {
	var steps []Step
	for _, seat := range b.weakestFirst(r.Leaving) {
		// Control planes that have no vote went first of all.
		if !r.Pool.IsControlPlane() || b.serves(seat) {
			steps = append(steps, b.leaveSteps(r, seat)...)
		}
	}
	b.batches(steps, budgetOf(r.Pool).leaving())
}

// leaveSteps returns the step that removes a seat, or none.
func (b *builder) leaveSteps(r PoolRoster, seat Seat) []Step {
	_, registered := b.Observed.Kubernetes.Nodes[seat.Name]
	_, inEtcd := b.etcd.Member(seat.Name)
	unreachable := seat.Machine != nil && seat.Machine.Power == cluster.PowerUnknown
	gone := seat.Machine == nil && !b.joined[seat.Name]
	if !registered && !inEtcd && (gone || unreachable && b.fenced(seat)) {
		if unreachable {
			b.warn("%s is fenced; its machine is %s once it can be reached (%s)", seat.Name, fate(seat.Machine), seat.Machine.Trouble)
		}
		return nil
	}
	if !b.mayResize(seat, api.Remove) || !b.mayDisrupt(seat) {
		return nil
	}
	if _, recorded := b.Recorded(seat.Name); b.Offline && !recorded && seat.Machine != nil && !seat.Surge {
		b.refuse("%s is not in this clone's snapshot, so the clone may be out of date; run again without --offline", seat.Name)
	}
	b.leaveEtcd(seat)

	var reason string
	switch {
	case gone:
		reason = "its machine is gone"
	case unreachable:
		reason = "fenced: its pods are released now, and the machine is deleted when its host returns"
		if seat.Machine.IsListed() {
			reason = "fenced: its pods are released now, and the machine is reset when it answers again"
		}
		if b.Observed.Kubernetes.Nodes[seat.Name].Ready {
			b.warn("%s is said to be off, but its Node is Ready; if it runs, its volumes may get a second writer", seat.Name)
		}
	case seat.Surge:
		reason = b.drainTerms(seat) + " and delete the temporary node"
	case r.Dropped:
		reason = fmt.Sprintf("%s and %s, since pool %s is no longer in cluster.yaml", b.drainTerms(seat), disposal(seat.Machine), r.Pool.Name)
	default:
		reason = b.drainTerms(seat) + " and " + disposal(seat.Machine)
	}
	step := b.step(seat, api.Remove, Leave, reason)
	step.Fenced, step.Surge = seat.Fenced, seat.Surge && !gone
	return []Step{step}
}

// mayDisrupt refuses to touch a machine that cannot be seen or drained.
func (b *builder) mayDisrupt(seat Seat) bool {
	switch m := seat.Machine; {
	case m == nil, !b.bootstrapped:
		return true
	case m.Power == cluster.PowerUnknown && !seat.Fenced:
		b.refuse("%s cannot be taken out of service, since its state is unknown: %s; wait, or if you are sure "+
			"that it is off, run kubectl pools remove --fenced %[1]s", seat.Name, m.Trouble)
	case b.Observed.Kubernetes.Known:
		return true
	case b.kubernetesReturns():
		b.plan.Postponed = "nodes could not be drained while Kubernetes was down"
		b.postpone(seat, "drain")
	default:
		b.refuse("%s cannot be drained, since Kubernetes does not answer: %s", seat.Name, b.Observed.Kubernetes.Trouble)
	}
	return false
}

// kubernetesReturns reports whether Kubernetes is down now, but earlier steps repair its control plane.
func (b *builder) kubernetesReturns() bool {
	return b.bootstrapped && !b.Observed.Kubernetes.Known &&
		slices.ContainsFunc(b.roster[0].Members, func(s Seat) bool { return b.joined[s.Name] })
}

func (b *builder) leaveEtcd(seat Seat) {
	if !seat.Pool.IsControlPlane() || !b.bootstrapped {
		return
	}
	if err := b.etcd.CheckLeave(seat.Name); err != nil {
		b.refuse("%s cannot leave etcd: %v; repair the control plane first", seat.Name, err)
	}
	b.checkOtherControlPlanes(seat)
	b.etcd = b.etcd.Without(seat.Name)
}

// drainTerms shows every exception to a full drain.
func (b *builder) drainTerms(seat Seat) string {
	switch drain := seat.Pool.Drain; {
	case seat.Machine != nil && seat.Machine.Power == cluster.Stopped && !b.joined[seat.Name]:
		return "release its pods (it is off)"
	case seat.PowerOff:
		return "power off, release its pods"
	case !drain.Enabled:
		return "skip the drain (drain.enabled is false)"
	case drain.OnTimeout == api.OnTimeoutDelete:
		return fmt.Sprintf("drain for at most %s (drain.on_timeout is delete)", drain.Timeout)
	}
	return "drain"
}
