package autoscaler

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/autoscaler/wire"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// rememberedDeletions is how many machines of a pool can be deleted once more after they are gone, with no error.
const rememberedDeletions = 1000

// A ledger is one pool as the autoscaler is to see it: what was last found, and the requests that are not on record yet.
type ledger struct {
	group plan.Group
	// A run has sent, and pending waits for the next.
	sent, pending plan.Autoscale
	// awaited stand for the wanted nodes that have no machine, oldest first.
	awaited []placeholder
	// refused count towards the target until the autoscaler takes them back, but nothing will come of them.
	refused []placeholder
	// unfinished holds, by provider id, the faults of machines that a failed run left half made.
	unfinished map[string]*wire.Fault
	deleted    []string
}

type placeholder struct {
	id    string
	fault *wire.Fault
}

func isEmpty(request plan.Autoscale) bool { return request.Grow == 0 && len(request.Remove) == 0 }

func targetOf(i plan.Instance) api.Target { return api.Target{Name: i.Name, UUID: i.UUID} }

func (l *ledger) placeholderPrefix() string {
	return fmt.Sprintf("kubectl-pools://%s/%s/wanted-", l.group.Cluster.Name, l.group.Pool.Name)
}

func (l *ledger) machine(providerID string) (plan.Instance, bool) {
	for _, i := range l.group.Instances {
		if i.UUID != "" && providerID != "" && i.ProviderID == providerID {
			return i, true
		}
	}
	return plan.Instance{}, false
}

// has also holds for placeholders that are no more, since the autoscaler keeps a list of instances for minutes.
func (l *ledger) has(providerID string) bool {
	_, found := l.machine(providerID)
	return found || strings.HasPrefix(providerID, l.placeholderPrefix())
}

func (l *ledger) isLeaving(i plan.Instance) bool {
	return i.Leaving || slices.Contains(l.sent.Remove, targetOf(i)) || slices.Contains(l.pending.Remove, targetOf(i))
}

// count returns how many machines stay, and how many more are wanted.
func (l *ledger) count() (staying, missing int) {
	missing = l.group.Pool.Count + l.sent.Grow + l.pending.Grow
	for _, i := range l.group.Instances {
		if i.UUID != "" && !i.Leaving {
			missing--
			if !l.isLeaving(i) {
				staying++
			}
		}
	}
	return staying, missing
}

// wanted is the count that the pool will have on record.
func (l *ledger) wanted() int {
	staying, missing := l.count()
	return staying + max(missing, 0)
}

func (l *ledger) target() int { return l.wanted() + len(l.refused) }

// balance follows every change, and leaves one placeholder for each missing machine.
func (l *ledger) balance() {
	_, missing := l.count()
	if missing < 0 && l.pending.Grow < 0 {
		// What was to be given up has a machine by now. The debt must not eat a later increase.
		l.pending.Grow = min(l.pending.Grow-missing, 0)
	}
	missing = max(missing, 0)
	l.awaited = l.awaited[max(len(l.awaited)-missing, 0):]
	for len(l.awaited) < missing {
		l.awaited = append(l.awaited, placeholder{id: l.placeholderPrefix() + strings.ToLower(rand.Text()[:10])})
	}
}

func (l *ledger) checkMin(less int) error {
	if pool := l.group.Pool; less > 0 && l.wanted()-less < pool.Autoscaling.Min {
		return status.Errorf(codes.OutOfRange, "pool %s cannot go from %d to %d nodes: its min is %d", pool.Name, l.wanted(), l.wanted()-less, pool.Autoscaling.Min)
	}
	return nil
}

func (l *ledger) increase(delta int) error {
	switch pool := l.group.Pool; {
	case delta <= 0:
		return status.Errorf(codes.InvalidArgument, "an increase must be positive, not %d", delta)
	case delta > pool.Autoscaling.Max-l.target():
		return status.Errorf(codes.OutOfRange, "pool %s cannot grow from %d nodes by %d: its max is %d", pool.Name, l.target(), delta, pool.Autoscaling.Max)
	}
	l.pending.Grow += delta
	l.balance()
	return nil
}

func (l *ledger) decrease(delta int) error {
	switch open := len(l.awaited) + len(l.refused); {
	case delta >= 0:
		return status.Errorf(codes.InvalidArgument, "a decrease must be negative, not %d", delta)
	case delta < -open:
		return status.Errorf(codes.FailedPrecondition, "pool %s cannot give up %d nodes: only %d have no machine yet", l.group.Pool.Name, -delta, open)
	}
	refused := min(-delta, len(l.refused))
	awaited := -delta - refused
	if err := l.checkMin(awaited); err != nil {
		return err
	}
	l.refused, l.pending.Grow = l.refused[refused:], l.pending.Grow-awaited
	l.balance()
	return nil
}

// remove takes all of the nodes or none.
func (l *ledger) remove(nodes []*wire.Node) error {
	ids := map[string]bool{}
	var machines []plan.Instance
	for _, node := range nodes {
		id := node.GetProviderId()
		if !l.has(id) && !slices.Contains(l.deleted, id) {
			return status.Errorf(codes.InvalidArgument, "node %q with provider id %q is not in pool %s", node.GetName(), id, l.group.Pool.Name)
		}
		if m, found := l.machine(id); found && !ids[id] && !l.isLeaving(m) {
			machines = append(machines, m)
		}
		ids[id] = true
	}
	named := func(p placeholder) bool { return ids[p.id] }
	awaited := slices.DeleteFunc(slices.Clone(l.awaited), named)
	givenUp := len(l.awaited) - len(awaited)
	if err := l.checkMin(len(machines) + givenUp); err != nil {
		return err
	}
	l.awaited, l.refused, l.pending.Grow = awaited, slices.DeleteFunc(l.refused, named), l.pending.Grow-givenUp
	for _, m := range machines {
		l.pending.Remove, l.deleted = append(l.pending.Remove, targetOf(m)), append(l.deleted, m.ProviderID)
	}
	l.deleted = l.deleted[max(len(l.deleted)-rememberedDeletions, 0):]
	l.balance()
	return nil
}

func (l *ledger) instances() (all []*wire.Instance) {
	for _, i := range l.group.Instances {
		state := &wire.Status{State: wire.State_RUNNING}
		switch {
		case i.UUID == "":
			continue
		case l.isLeaving(i):
			state.State = wire.State_DELETING
		case !i.Joined:
			state.State, state.Fault = wire.State_CREATING, l.unfinished[i.ProviderID]
		}
		all = append(all, &wire.Instance{Id: i.ProviderID, Status: state})
	}
	for _, p := range slices.Concat(l.awaited, l.refused) {
		all = append(all, &wire.Instance{Id: p.id, Status: &wire.Status{State: wire.State_CREATING, Fault: p.fault}})
	}
	return all
}
