package converge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// ErrBusy means that another run that shares the lock is at work in the same pool, and that nothing was changed.
var ErrBusy = errors.New("another run is at work in that pool")

// A SharedLock lets the runs of one process share the lock, each in pools of its own. The zero value is ready for use.
type SharedLock struct {
	// mu is also held while the state files are read or written.
	mu      sync.Mutex
	holders []*lockHolder
	repo    *repo.Repo
	guard   Guard
	release func()
}

// A member is one run that shares the lock.
type lockHolder struct {
	sharedLock *SharedLock
	// own are the pools that it has claimed, and theirs those that others have since it joined.
	own, othersPools []string
	// overlapped means that the state files may have changed since it read them.
	overlapped bool
}

// Idle reports whether no run is under way.
func (c *SharedLock) Idle() bool {
	if !c.mu.TryLock() {
		return false
	}
	defer c.mu.Unlock()
	return len(c.holders) == 0
}

// join takes the lock and syncs, unless another run of this process has it already.
func (c *SharedLock) join(ctx context.Context, env Env, command string) (*lockHolder, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.holders) == 0 {
		held, done, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		go func() {
			ended <- Locked(ctx, env, command, func(r *repo.Repo, guard Guard) error {
				c.repo, c.guard = r, guard
				close(held)
				<-done
				return nil
			})
		}()
		select {
		case err := <-ended:
			return nil, err
		case <-held:
			c.release = func() { close(done); <-ended }
		}
	}
	m := &lockHolder{sharedLock: c, overlapped: len(c.holders) > 0}
	for _, other := range c.holders {
		m.othersPools, other.overlapped = append(m.othersPools, other.own...), true
	}
	c.holders = append(c.holders, m)
	return m, nil
}

func (m *lockHolder) leave() {
	m.exclusively(func() {
		c := m.sharedLock
		c.holders = slices.DeleteFunc(c.holders, func(other *lockHolder) bool { return other == m })
		if len(c.holders) == 0 {
			c.release()
		}
	})
}

func (m *lockHolder) exclusively(work func()) {
	m.sharedLock.mu.Lock()
	defer m.sharedLock.mu.Unlock()
	work()
}

// claim fails for a pool that another has had since this run read the state.
func (m *lockHolder) claim(pools ...string) (err error) {
	m.exclusively(func() {
		if slices.ContainsFunc(pools, func(pool string) bool { return slices.Contains(m.othersPools, pool) }) {
			err = ErrBusy
			return
		}
		m.own = append(m.own, pools...)
		for _, other := range m.sharedLock.holders {
			if other != m {
				other.othersPools = append(other.othersPools, pools...)
			}
		}
	})
	return err
}

// excluded returns the pools that are left to others.
func (m *lockHolder) excluded() (pools []string) {
	if m != nil {
		m.exclusively(func() { pools = slices.Clone(m.othersPools) })
	}
	return pools
}

// alone needs the SharedLock's mutex.
func (m *lockHolder) alone() bool { return len(m.sharedLock.holders) == 1 }

// merged returns the state to record, given this run's own. It needs the SharedLock's mutex.
// A run in named pools changes only their part, and any other run all but the part of the others.
func (r *run) merged(snapshot api.Snapshot, operation api.Operation) (api.Snapshot, api.Operation, error) {
	if !r.lockHolder.overlapped {
		return snapshot, operation, nil
	}
	stored := &Workspace{Env: r.Env, Repo: r.Repo}
	if err := stored.readState(); err != nil {
		return snapshot, operation, err
	}
	base, part, pools := &Workspace{Snapshot: snapshot, Operation: operation}, stored, r.lockHolder.othersPools
	if r.job.scope.MembershipOnly {
		base, part, pools = stored, base, r.lockHolder.own
		if base.Snapshot.Format == 0 {
			base.Snapshot = snapshot
		}
		base.Operation.Format, base.Operation.Command = api.Format, cmp.Or(base.Operation.Command, operation.Command)
	}
	inPart := func(m api.SnapshotMachine) bool { return slices.Contains(pools, m.Pool) }
	machines := append(slices.DeleteFunc(slices.Clone(base.Snapshot.Machines), inPart),
		slices.DeleteFunc(slices.Clone(part.Snapshot.Machines), func(m api.SnapshotMachine) bool { return !inPart(m) })...)
	slices.SortFunc(machines, func(a, b api.SnapshotMachine) int { return cmp.Compare(a.Name, b.Name) })
	base.Snapshot.Machines = machines
	base.Snapshot.Autoscaled = slices.Compact(slices.Sorted(slices.Values(slices.Concat(base.Snapshot.Autoscaled, part.Snapshot.Autoscaled))))

	entries := map[string]api.PoolOperation{}
	maps.Copy(entries, base.Operation.Pools)
	for _, pool := range pools {
		delete(entries, pool)
		if entry, unfinished := part.Operation.Pools[pool]; unfinished {
			entries[pool] = entry
		}
	}
	base.Operation.Pools = entries
	return base.Snapshot, base.Operation, nil
}
