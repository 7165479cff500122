package engine

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/snapshot"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// A SharedLock lets the runs of one process share the lock, each in pools of its own. The zero value is ready for use.
type SharedLock struct {
	// turn guards the holders, and is also held while the state files are read or written.
	turn wait.Turns
	// runs also counts those that wait for the lock.
	runs    atomic.Int32
	holders []*lockHolder
}

// A lockHolder is one run that shares the lock.
type lockHolder struct {
	*store.Lock
	shared *SharedLock
	// first means that no other run was under way when it joined.
	first bool
	// own are the pools that it has claimed, and others those that other runs have since it joined.
	own, others []string
	// overlapped means that the state files may have changed since it read them.
	overlapped bool
}

// Idle reports whether no run is under way.
func (l *SharedLock) Idle() bool { return l.runs.Load() == 0 }

// takeTurn waits however long it takes, since an interrupted run still has its result to record.
func (l *SharedLock) takeTurn() (release func()) {
	release, _ = l.turn.Take(context.Background(), "")
	return release
}

// join takes the lock and syncs, unless another run of this process has it already.
func (l *SharedLock) join(ctx context.Context, s store.Store, command plan.Command) (h *lockHolder, err error) {
	l.runs.Add(1)
	defer l.takeTurn()()
	h = &lockHolder{shared: l, first: len(l.holders) == 0, overlapped: len(l.holders) > 0}
	for _, other := range l.holders {
		h.Lock, h.others = other.Lock, append(h.others, other.own...)
	}
	if h.first {
		h.Lock, err = s.Lock(ctx, command.Line())
	}
	// The autoscaler asks often, so a busy pool is told before the cluster is observed.
	if autoscale, is := command.Request.(plan.Autoscale); is && err == nil {
		err = h.take(autoscale.Pool)
	}
	if err != nil {
		l.runs.Add(-1)
		return nil, err
	}
	for _, other := range l.holders {
		other.overlapped = true
	}
	l.holders = append(l.holders, h)
	return h, nil
}

func (h *lockHolder) leave(ctx context.Context) {
	defer h.shared.runs.Add(-1)
	h.exclusively(func() {
		h.shared.holders = slices.DeleteFunc(h.shared.holders, func(other *lockHolder) bool { return other == h })
		if len(h.shared.holders) == 0 {
			h.Release(ctx)
		}
	})
}

func (h *lockHolder) exclusively(work func()) {
	defer h.shared.takeTurn()()
	work()
}

// claimPlan keeps the other runs out of the pools that a plan changes.
func (h *lockHolder) claimPlan(p *plan.Plan) (err error) {
	pools := slices.Clone(p.Input.Scope.Pools)
	for _, step := range p.Steps() {
		pools = append(pools, step.Pool)
	}
	h.exclusively(func() { err = h.take(slices.Compact(slices.Sorted(slices.Values(pools)))...) })
	return err
}

// take fails for a pool that another run has had since this one read the state. It needs the turn.
func (h *lockHolder) take(pools ...string) error {
	if slices.ContainsFunc(pools, func(pool string) bool { return slices.Contains(h.others, pool) }) {
		return cluster.ErrBusy
	}
	h.own = append(h.own, pools...)
	for _, other := range h.shared.holders {
		if other != h {
			other.others = append(other.others, pools...)
		}
	}
	return nil
}

// excluded returns the pools that are left to others. A plan without a lock has none.
func (h *lockHolder) excluded() (pools []string) {
	if h != nil {
		h.exclusively(func() { pools = slices.Clone(h.others) })
	}
	return pools
}

// alone needs the turn.
func (h *lockHolder) alone() bool { return len(h.shared.holders) == 1 }

// merged returns the state to record, given this run's own. It needs the turn.
// A run in named pools changes only their part, and any other run all but the part of the others.
func (h *lockHolder) merged(ctx context.Context, d load.Directory, scope plan.Scope) (store.State, error) {
	if !h.overlapped {
		return d.State, nil
	}
	stored, err := d.ReadState(context.WithoutCancel(ctx), h.Repo)
	stored = stored.Renamed(d.Cluster)
	base, part, pools := d.State, stored, h.others
	if scope.MembershipOnly {
		base, part, pools = stored, d.State, h.own
		if base.Snapshot.Format == 0 {
			base.Snapshot = d.Snapshot
		}
		base.Operation.Command = cmp.Or(base.Operation.Command, d.Operation.Command)
	}
	base.Snapshot, base.Operation = snapshot.Merge(base.Snapshot, part.Snapshot, pools), plan.MergeOperations(base.Operation, part.Operation, pools)
	return base, err
}
