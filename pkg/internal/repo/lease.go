package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"
	"golang.org/x/sync/singleflight"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	// releaseTimeout is for a run that has ended by itself, and hurriedRelease for one that was interrupted.
	releaseTimeout = 30 * time.Second
	hurriedRelease = time.Second
	renewTimeout   = 30 * time.Second
)

var errLockLost = hint.With(fmt.Errorf("%w: the lock was removed or taken over, so another run may be at work", cluster.ErrLockLost),
	"see kubectl pools history; if the change is still wanted, run the same command again")

// A Lease is a [RemoteLock] while we hold it. It renews itself until [Lease.Release].
type Lease struct {
	lock  *RemoteLock
	claim *object.Commit
	// background outlives an interrupt, since the run still has its result to record.
	background context.Context
	stop       context.CancelFunc
	// held ends, for good, when the lock is lost. Its cause says how.
	held context.Context
	lose context.CancelCauseFunc

	pushing sync.Mutex
	at      string // where the ref is, as far as we know; guarded by pushing

	sent      sync.Map                  // every commit that we have tried to put there: a push that fails may have taken effect
	renewed   atomic.Pointer[time.Time] // when the last renewal that succeeded began
	nextCheck atomic.Pointer[time.Time]
	checks    singleflight.Group
}

// seize takes the lock from h, or from nobody, unless the ref has moved.
func (l *RemoteLock) seize(ctx context.Context, clone string, h *Holder) (*Lease, error) {
	claim, err := l.claim(ctx, clone)
	if err != nil {
		return nil, err
	}
	e := &Lease{lock: l, claim: claim}
	e.background, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.held, e.lose = context.WithCancelCause(context.Background())
	from := ""
	if h != nil {
		from = h.commit
	}
	if err := e.push(ctx, from, ""); err != nil {
		if ctx.Err() != nil {
			_ = e.Release(ctx)
		}
		e.stop()
		return nil, err
	}
	go e.every(l.renew, func() { _ = e.renew() }) // Check tries again, and reports it, once it matters.
	go e.every(l.watch, e.watch)
	l.repo.lease = e
	return e, nil
}

func (e *Lease) every(interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for e.lost() == nil {
		select {
		case <-e.background.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}

// watch notices a loss in the middle of a step. It does not wait for a silent remote until others may take over.
func (e *Lease) watch() {
	ctx, cancel := context.WithTimeoutCause(e.background, e.lock.grace, errors.New("the remote does not answer"))
	defer cancel()
	if err := e.Check(ctx); err != nil && e.background.Err() == nil && !e.trusted() {
		e.expire(err)
	}
}

func (e *Lease) expire(cause error) {
	e.lose(hint.With(fmt.Errorf("%w: it could not be renewed and is about to expire: %w", cluster.ErrLockLost, cause), "when %s can be reached again, run the same command", e.lock.link.remote))
}

func (e *Lease) lost() error { return context.Cause(e.held) }

// WhileLocked returns a context that ends, with [cluster.ErrLockLost] as its cause, when the remote's lock is lost.
func (r *Repo) WhileLocked(ctx context.Context) (context.Context, context.CancelFunc) {
	e := r.lease
	if e == nil {
		return context.WithCancel(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(e.held, func() { cancel(e.lost()) })
	return ctx, func() { stop(); cancel(nil) }
}

// checkLease fails only if the remote's lock is lost.
func (r *Repo) checkLease(ctx context.Context) error {
	if r.lease == nil {
		return nil
	}
	// An interrupted run needs its last seconds for the push.
	if _, hurried := ctx.Deadline(); !hurried {
		_ = r.lease.Check(ctx)
	}
	return r.lease.lost()
}

// push swaps a new commit in for from.
func (e *Lease) push(ctx context.Context, from, parent string) error {
	began, committer := time.Now(), e.claim.Committer
	committer.When = began
	objects := e.lock.repo.git.objects()
	defer func() { _ = objects.Close() }()
	hash, err := store(objects, newCommit(e.claim.Author, committer, e.claim.TreeHash, parent, e.claim.Message))
	if err != nil {
		return err
	}
	e.sent.Store(hash.String(), true)
	if err := e.lock.swap(ctx, e.lock.link, from, hash.String()); err != nil {
		return err
	}
	e.at = hash.String()
	e.renewed.Store(&began)
	e.nextCheck.Store(new(time.Now().Add(e.lock.recheck)))
	return nil
}

// renew adds a commit, so that a remote which takes only fast-forwards takes this.
func (e *Lease) renew() error {
	e.pushing.Lock()
	defer e.pushing.Unlock()
	if err := cmp.Or(e.lost(), e.background.Err()); err != nil {
		return err
	}
	// A release waits for it: a push that is cut short can leave the ref's lock file in a remote on this machine.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(e.background), renewTimeout)
	defer cancel()
	err := e.push(ctx, e.at, e.at)
	if err == nil {
		return nil
	}
	if now := e.look(ctx, e.lock.link); now != "" && now != e.at {
		e.at = now
		return e.push(ctx, now, now)
	}
	return err
}

// look returns where the ref is if it is seen to be ours, and notes the loss if it is seen not to be.
func (e *Lease) look(ctx context.Context, via link) string {
	now, err := e.lock.readTip(ctx, via)
	if err != nil {
		return ""
	}
	if _, ours := e.sent.Load(now); !ours {
		e.lose(errLockLost)
		return ""
	}
	return now
}

// trusted reports whether nobody can yet take the lock for expired. The monotonic clock stands
// still while a laptop sleeps, and the wall clock can be set back, so both must agree.
func (e *Lease) trusted() bool {
	renewed := *e.renewed.Load()
	return max(time.Since(renewed), time.Since(renewed.Round(0))) < e.lock.trust
}

// Check returns [cluster.ErrLockLost] if the lock is gone, or cannot be renewed and is about to expire.
// Calls that come at once or in quick succession share one look at the remote.
func (e *Lease) Check(ctx context.Context) error {
	switch {
	case e.lost() != nil:
		return e.lost()
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case e.trusted() && time.Now().Before(*e.nextCheck.Load()):
		return nil
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case result := <-e.checks.DoChan("", func() (any, error) { return nil, e.confirm() }):
		return result.Err
	}
}

func (e *Lease) confirm() error {
	if e.trusted() {
		ctx, cancel := context.WithTimeout(e.background, quickFetchTimeout)
		defer cancel()
		wait := e.lock.recheck
		if e.look(ctx, e.lock.link.silent()) == "" {
			wait = e.lock.renew // a remote that is away must not slow every step
		}
		e.nextCheck.Store(new(time.Now().Add(wait)))
	}
	if !e.trusted() {
		if err := e.renew(); err != nil {
			e.expire(err)
		}
	}
	return e.lost()
}

// Release gives the lock up, if it is still ours. Once ctx has ended it waits only a moment, and leaves git to finish by itself.
func (e *Lease) Release(ctx context.Context) error {
	e.stop()
	e.lock.repo.lease = nil
	via := e.lock.link
	if ctx.Err() != nil {
		via = via.silent()
	}
	result := make(chan error, 1)
	go func() { result <- e.remove(via) }()
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		select {
		case err = <-result:
		case <-time.After(hurriedRelease):
			err = errors.New("the remote is slow to answer")
		}
	}
	if err != nil {
		return hint.With(fmt.Errorf("the lock may still be on %s: %w", e.lock.link.remote, err), "this clone can go on at once; others wait %s, or run kubectl pools unlock", e.lock.expire)
	}
	return nil
}

func (e *Lease) remove(via link) (err error) {
	e.pushing.Lock()
	defer e.pushing.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(e.background), releaseTimeout)
	defer cancel()
	if e.at != "" {
		if err = e.lock.swap(ctx, via, e.at, ""); err == nil {
			return nil
		}
	}
	if now := e.look(ctx, via); now != "" {
		return e.lock.swap(ctx, via, now, "")
	}
	if e.lost() != nil {
		return nil
	}
	return err
}
