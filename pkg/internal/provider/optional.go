package provider

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A Locator is a Provider that has to ask a guest for its address, which is too slow to do for all in Observe.
type Locator interface {
	// Locate returns the address of a running machine, or none if the guest does not tell.
	Locate(ctx context.Context, m cluster.Machine) netip.Addr
}

// A Queue is a Provider that makes only a few machines at a time.
type Queue interface {
	// AwaitTurn returns once Ensure, given the returned context, can begin to make the machine. Call leave after it.
	AwaitTurn(ctx context.Context, m cluster.Resolved) (turn context.Context, leave func(), err error)
}

// A Surveyor is a Provider whose Observe leaves out what a plan with nothing to make can do without, such as quotas.
type Surveyor interface {
	// Survey returns the inventory with all that Resolve needs for the wanted machines. It writes nothing.
	Survey(ctx context.Context, want []cluster.Spec, have cluster.Inventory) (cluster.Inventory, error)
}

// A Mover is a Provider whose hosts can be emptied. Its Resolve says which machines are due to move.
type Mover interface {
	// Move returns once the machine is on the host of m.Move, with its UUID and its disks. It neither stops nor starts it,
	// and fails for one that runs unless the move is live. It may take hours.
	Move(ctx context.Context, m cluster.Resolved) error
}

// as returns the provider of one kind of machine, if it is a T.
func as[T any](p Provider, listed bool) (T, bool) {
	if mixed, is := p.(Mixed); is {
		p = mixed.of(listed)
	}
	t, is := p.(T)
	return t, is
}

// Locate is Locator.Locate for any provider. If it learns nothing, it returns the address that the machine has.
func Locate(ctx context.Context, p Provider, m cluster.Machine) netip.Addr {
	if l, is := as[Locator](p, m.IsListed()); is && m.Power == cluster.Running {
		return cmp.Or(l.Locate(ctx, namesOf(p).markedMachine(m)), m.Address)
	}
	return m.Address
}

// AwaitTurn is Queue.AwaitTurn for any provider and any machine.
func AwaitTurn(ctx context.Context, p Provider, m cluster.Resolved) (context.Context, func(), error) {
	if q, is := as[Queue](p, m.Listed != nil); is && m.Existing == nil {
		return q.AwaitTurn(ctx, namesOf(p).markedResolved(m))
	}
	return ctx, func() {}, nil
}

// Move is Mover.Move for any provider.
func Move(ctx context.Context, p Provider, m cluster.Resolved) error {
	mover, is := as[Mover](p, m.Listed != nil)
	if !is {
		return errors.New("machines of this provider cannot be moved")
	}
	return mover.Move(ctx, namesOf(p).markedResolved(m))
}

// Survey is Surveyor.Survey for any provider.
func Survey(ctx context.Context, p Provider, want []cluster.Spec, have cluster.Inventory) (cluster.Inventory, error) {
	if s, can := p.(Surveyor); can {
		return s.Survey(ctx, want, have)
	}
	return have, nil
}
