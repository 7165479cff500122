package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// IsBroken reports whether a machine is unhealthy in a way that a change may have caused. That leaves out one that
// is off or on an offline host, and one that only cannot be judged while Kubernetes is down.
func (in *Input) IsBroken(seat Seat) bool {
	m := seat.Machine
	switch {
	case m == nil, m.Power == cluster.Stopped:
		return false
	case m.Power == cluster.PowerUnknown:
		// Nothing else says whether a listed machine runs.
		return m.IsListed()
	case !in.Observed.Kubernetes.Known:
		return in.Observed.Malfunction(m.Name) != "" || in.Observed.Silent[m.Name] != ""
	}
	return in.Observed.Unhealthy(m) != ""
}

// stillBroken reports whether no step so far would bring a broken node back.
func (b *builder) stillBroken(seat Seat) bool { return !b.joined[seat.Name] && b.IsBroken(seat) }

// repairBroken gives broken nodes their config before any other node is changed, since it may be the corrected one.
func (b *builder) repairBroken() {
	var controlPlanes, reboots, down, serving []Step
	for _, seat := range b.broken {
		if _, answers := b.Observed.Talos[seat.Name]; !answers || seat.Replace || seat.Surge || seat.Machine.Unfinished {
			continue
		}
		isDown := !b.inService(seat)
		step, ok := b.repairStep(seat)
		switch {
		case !ok:
			continue
		case step.Work == Restart:
			reboots = append(reboots, step)
		case seat.Pool.IsControlPlane():
			controlPlanes = append(controlPlanes, step)
		case isDown:
			down = append(down, step)
		default:
			serving = append(serving, step)
		}
		b.joined[seat.Name], b.repaired[seat.Name] = true, true
	}
	if b.Observed.Etcd.Known {
		b.batches(reboots, 1)
	} else {
		// Together, since none of them may be able to reach quorum alone.
		b.wave(reboots...)
	}
	b.batches(controlPlanes, 1)
	// Together, so that one which is down for another reason holds no other back.
	b.wave(down...)
	b.provenBatches(serving, max(1, len(serving)))
}

func (b *builder) repairStep(seat Seat) (step Step, ok bool) {
	d, config := b.driftOf(seat), b.findings.Configs[seat.Name]
	switch {
	case config.Endpoint && !seat.Pool.IsControlPlane():
		// It needs the control planes to have moved.
	case d.configure && b.mayChange(seat, api.Update) && b.mayConfigure(seat):
		step, ok = b.adjustStep(seat, d)
	case config.NeedsReboot && d.upgrade == "" && b.Operation.Reboot && seat.Pool.IsControlPlane() && !b.Observed.Kubernetes.Known && b.mayChange(seat, api.Reboot):
		step, ok = b.step(seat, api.Reboot, Restart, "skip the drain (Kubernetes is down) and reboot for "+strings.Join(d.restart, "; ")), true
		step.Undrained, step.PowerCycle = true, d.powerCycle
		b.noteManifests(seat)
	}
	step.Repair = true
	return step, ok
}

// mayConfigure reports whether a node may take its config now, which it may not while that is suspected of breaking another.
func (b *builder) mayConfigure(seat Seat) bool {
	if b.bootstrapped && !b.Observed.Kubernetes.Known && !b.kubernetesReturns() && !b.mayConfigureBlind(seat) {
		b.refuse("%s cannot be checked after a change of its config, since Kubernetes does not answer: %s; repair the control plane first, "+
			"or correct its config with kubectl pools apply --pool controlplane", seat.Name, b.Observed.Kubernetes.Trouble)
		return false
	}
	return b.mayFollow(seat, api.Update, func(other Seat) bool { return b.hasConfigChange(other, seat) })
}

// mayConfigureBlind lets a config reach the control planes while Kubernetes is down for no reason that a node shows,
// since it may be the cure. That ends once one has it and most do not: it has not helped then, and may be the cause.
func (b *builder) mayConfigureBlind(seat Seat) bool {
	if !seat.Pool.IsControlPlane() {
		return false
	}
	have, lack := 0, 0
	for _, other := range staying(b.roster[0]) {
		if _, differs := b.findings.Configs[other.Name]; differs {
			lack++
		} else {
			have++
		}
	}
	return have == 0 || have >= lack || slices.ContainsFunc(b.broken, func(s Seat) bool { return s.Pool.IsControlPlane() })
}

// hasConfigChange reports whether a broken node has any part of the change of config that another is due for.
func (b *builder) hasConfigChange(broken, seat Seat) bool {
	_, answers := b.Observed.Talos[broken.Name]
	// Most nodes lack most settings, so the lack of one says something only within a pool.
	lackCounts := broken.Pool == seat.Pool
	if b.IsBroken(seat) {
		// Its change may be the cure, so nothing short of proof holds that back.
		if !answers {
			return false
		}
		lackCounts = false
	}
	for place, value := range b.findings.Configs[seat.Name].Settings {
		if b.findings.Unhealthy[broken.Name][place] == value && (value != "" || lackCounts) {
			return true
		}
	}
	return false
}

// mayRestart is mayConfigure for all that comes with a reboot.
func (b *builder) mayRestart(seat Seat, d drift) bool {
	want := b.findings.Resolved[seat.Name].Image
	version, _ := b.installed(seat)
	return b.mayFollow(seat, api.Reboot, func(other Seat) bool {
		theirs := b.driftOf(other)
		sameImage := other.Pool == seat.Pool || version != want.Version && b.findings.Resolved[other.Name].Image.Version == want.Version
		return b.hasConfigChange(other, seat) ||
			d.upgrade != "" && sameImage && theirs.upgrade == "" ||
			d.powerCycle && other.Pool == seat.Pool && !theirs.powerCycle
	})
}

// mayUpgrade is mayConfigure for a version of Kubernetes.
func (b *builder) mayUpgrade(seat Seat, before, after cluster.Components) bool {
	return b.mayFollow(seat, api.Upgrade, func(other Seat) bool {
		theirs := b.running(other.Machine)
		return before.APIServer != after.APIServer && theirs.APIServer == after.APIServer ||
			before.Kubelet != after.Kubelet && theirs.Kubelet == after.Kubelet
	})
}

// mayFollow stops a change at the first node, however often the run is repeated: a node that carries load does not
// take it while one that has it is broken.
func (b *builder) mayFollow(seat Seat, action api.Action, hasChange func(Seat) bool) bool {
	if b.stillBroken(seat) && !b.inService(seat) {
		return true
	}
	for _, other := range b.broken {
		if other.Name == seat.Name || b.joined[other.Name] || !hasChange(other) {
			continue
		}
		has := "has"
		if _, answers := b.Observed.Talos[other.Name]; !answers {
			has = "may have"
		}
		why := fmt.Sprintf("%s %s this change and is unhealthy, so no other node takes it: %s", other.Name, has, b.Observed.Unhealthy(other.Machine))
		repairedLater := b.covered[other.Pool.Name] && (other.Replace || other.Surge || b.restarts(b.driftOf(other)))
		if len(b.repaired) > 0 || b.kubernetesReturns() || repairedLater {
			// A refusal would keep the repairs from being made.
			b.plan.Postponed = cmp.Or(b.plan.Postponed, why)
			b.postpone(seat, action)
		} else {
			b.refuse("%s; correct or revert the change, or if it is not the cause, repair, replace or remove %s", why, other.Name)
		}
		return false
	}
	return true
}

// checkOtherControlPlanes keeps a control plane that works from going down while another only seems to.
func (b *builder) checkOtherControlPlanes(seat Seat) {
	if !b.inService(seat) || b.IsBroken(seat) {
		return
	}
	for _, other := range b.broken {
		if other.Pool.IsControlPlane() && !b.joined[other.Name] && b.inService(other) {
			b.refuse("%s cannot go down while %s is unhealthy: %s; repair or replace that one first", seat.Name, other.Name, b.Observed.Unhealthy(other.Machine))
		}
	}
}
