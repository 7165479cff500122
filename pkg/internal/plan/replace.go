package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// replace rebuilds a pool's chosen nodes within its budget, with temporary nodes standing in.
func (b *builder) replace(r PoolRoster) {
	var broken, working, standIns []Seat
	unavailable := 0
	for _, seat := range r.Members {
		switch {
		case seat.Surge:
			standIns = append(standIns, seat)
		case seat.Replace && b.joined[seat.Name]:
		case seat.Replace && b.serves(seat):
			working = append(working, seat)
		case seat.Replace && !r.Pool.IsControlPlane():
			broken = append(broken, seat)
		case !b.inService(seat):
			unavailable++
		}
	}
	allowed := budgetOf(r.Pool)
	// These serve nobody, so they need no stand-in.
	if steps := b.rebuildSteps(broken...); len(b.Scope.Heals) > 0 {
		// Together, so that one which cannot be healed holds no other back.
		b.wave(steps...)
	} else {
		b.provenBatches(steps, allowed.leaving())
	}
	if len(working) == 0 {
		return
	}
	if r.Pool.IsControlPlane() && !HasStableEndpoint(b.Cluster) && b.covered[r.Pool.Name] {
		b.refuse("the only control plane cannot be replaced while the API has its address; set network.kubeapi_vip or kubernetes.endpoint, and apply that first")
	}

	var surge []Step
	size := max(0, allowed.unavailable-unavailable)
	for _, seat := range standIns {
		if !r.Pool.IsControlPlane() || seat.Machine == nil {
			if step, ok := b.joinStep(seat); ok {
				if r.Pool.IsControlPlane() {
					b.admit(&step)
				}
				surge = append(surge, step)
			}
		}
		if b.inService(seat) {
			size++
		}
	}
	b.provenBatches(surge, max(1, len(surge)))

	steps := b.rebuildSteps(working...)
	switch {
	case len(steps) == 0:
	case size == 0:
		b.refuse("pool %s has no node to spare within its rolling_update; replace or remove the ones that are out of service first", r.Pool.Name)
	case len(standIns) > 0:
		b.batches(steps, size)
	default:
		b.provenBatches(steps, size)
	}

	var leaving []Step
	for _, seat := range slices.Backward(standIns) {
		leaving = append(leaving, b.leaveSteps(r, seat)...)
	}
	b.batches(leaving, allowed.leaving())
}

func (b *builder) rebuildSteps(seats ...Seat) []Step {
	var steps []Step
	for _, seat := range b.weakestFirst(seats) {
		if !b.mayResize(seat, api.Replace) || !b.mayDisrupt(seat) {
			continue
		}
		// The new machine gets the wanted config.
		if !b.mayFollow(seat, api.Replace, func(other Seat) bool { return b.hasConfigChange(other, seat) }) {
			continue
		}
		step := b.step(seat, api.Replace, Rebuild, b.drainTerms(seat)+", "+disposal(seat.Machine)+" and create again "+b.findings.Resolved[seat.Name].Summary)
		step.PowerOff = seat.PowerOff
		if seat.Pool.IsControlPlane() {
			b.leaveEtcd(seat)
			b.admit(&step)
		}
		b.joined[seat.Name] = true
		steps = append(steps, step)
	}
	return steps
}
