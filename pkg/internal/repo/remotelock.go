package repo

import (
	"context"
	"fmt"
	"time"

	"github.com/gofrs/flock"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// A timing is the pace of a lock. No two clocks are ever compared: the holder counts from before its
// last renewal, and whoever waits counts from after it, when they saw the ref move.
type timing struct {
	renew   time.Duration // between renewals
	trust   time.Duration // after a renewal, until the holder stops relying on it
	expire  time.Duration // after a renewal, until others take over
	poll    time.Duration // between looks while waiting
	watch   time.Duration // between the holder's own looks
	grace   time.Duration // for the answer to such a look
	recheck time.Duration // for which one look serves all checks
}

// refusalsToBelieve tells a remote that rejects the lock from a rival who came and went between two looks.
const refusalsToBelieve = 3

// A RemoteLock is the ref refs/pools/locks/<cluster> on the remote.
type RemoteLock struct {
	repo         *Repo
	link         link
	cluster, ref string
	timing
}

// RemoteLock returns a cluster's lock, or nil if there is no remote or it is not to be used.
func (r *Repo) RemoteLock(ctx context.Context, cluster string) (*RemoteLock, error) {
	if r.settings.Offline {
		return nil, nil
	}
	up, err := r.currentUpstream(ctx)
	if err != nil || up == nil {
		return nil, err
	}
	return &RemoteLock{
		repo: r, link: r.git.link(up.remote), cluster: cluster, ref: "refs/pools/locks/" + cluster,
		timing: timing{
			renew: 20 * time.Second, trust: 90 * time.Second, expire: 2 * time.Minute,
			poll: time.Second, watch: 2 * time.Second, grace: 10 * time.Second, recheck: 500 * time.Millisecond,
		},
	}, nil
}

// A BusyError says who still held a lock when the time to wait for it ran out.
type BusyError struct{ Holder string }

func (e BusyError) Error() string { return "the lock is held by " + e.Holder }

// Take waits for the lock until giveUp, and tells waiting of each run that it waits for.
// The caller holds the lock of [Repo.Lock], so a holder from this clone is dead and is not waited for.
func (l *RemoteLock) Take(ctx context.Context, giveUp time.Time, waiting func(holder string)) (*Lease, error) {
	clone, err := l.repo.cloneID()
	if err != nil {
		return nil, fmt.Errorf("name this clone: %w", err)
	}
	var h *Holder
	var told string
	// Each look has the remote list all of its refs.
	pause := l.poll
	for refusals := 0; ; {
		if h, err = l.holder(ctx, h); err != nil {
			return nil, err
		}
		if h != nil && h.clone != clone && time.Since(h.seen) < l.expire {
			if !time.Now().Before(giveUp) {
				return nil, BusyError{h.String()}
			}
			if told != h.String() {
				told = h.String()
				waiting(told)
			}
			refusals = 0
			if err := wait.Sleep(ctx, min(pause, time.Until(giveUp))); err != nil {
				return nil, fmt.Errorf("wait for the lock: %w", err)
			}
			pause = min(pause*5/4, 10*l.poll)
			continue
		}
		lease, err := l.seize(ctx, clone, h)
		if err == nil || ctx.Err() != nil {
			return lease, err
		}
		refusals++
		if refusals == refusalsToBelieve {
			return nil, hint.With(fmt.Errorf("take the lock %s on %s: %w", l.ref, l.link.remote, err), "get the right to push there, and to create, update and delete refs under refs/pools/; or, if nobody else is at work on the cluster, use --offline")
		}
	}
}

// Holder returns who has the lock, or nil.
func (l *RemoteLock) Holder(ctx context.Context) (*Holder, error) { return l.holder(ctx, nil) }

// Renewed reports whether h is still at work. If that takes watching the lock, it first tells watching for how long.
func (l *RemoteLock) Renewed(ctx context.Context, h *Holder, watching func(time.Duration)) (bool, error) {
	if clone, err := l.repo.cloneID(); err == nil && clone == h.clone {
		file := flock.New(l.repo.lockPath()+".flock", flock.SetPermissions(0o666))
		defer func() { _ = file.Unlock() }()
		free, err := file.TryLock()
		return !free, err
	}
	overdue := h.seen.Add(l.renew * 3 / 2)
	if left := time.Until(overdue); left > 0 {
		watching(left)
	}
	for time.Now().Before(overdue) {
		if err := wait.Sleep(ctx, l.poll); err != nil {
			return false, err
		}
		if now, err := l.readTip(ctx, l.link); err != nil || now != h.commit {
			return now != "", err
		}
	}
	return false, nil
}

// Break removes the lock if h, and no run after it, holds it.
func (l *RemoteLock) Break(ctx context.Context, h *Holder) (err error) {
	for range refusalsToBelieve {
		now, failed := l.holder(ctx, h)
		if failed != nil || now == nil {
			return failed
		}
		if now.commit != h.commit && (now.run == "" || now.run != h.run) {
			return hint.With(fmt.Errorf("the lock has just passed to %s", now), "nothing was removed; run the same command again if that one should go too")
		}
		if err = l.swap(ctx, l.link, now.commit, ""); err == nil {
			return nil
		}
	}
	return hint.With(fmt.Errorf("remove %s from %s: %w", l.ref, l.link.remote, err), "get the right to delete that ref, or wait %s for the lock to expire", l.expire)
}

// readTip returns where the ref is, or "".
func (l *RemoteLock) readTip(ctx context.Context, via link) (string, error) {
	refs, err := via.list(ctx, l.ref)
	return refs[l.ref], err
}

// swap moves the ref if it is still at from. "" stands for no ref.
func (l *RemoteLock) swap(ctx context.Context, via link, from, to string) error {
	return via.push(ctx, to+":"+l.ref, "--no-verify", "--recurse-submodules=no", "--force-with-lease="+l.ref+":"+from)
}
