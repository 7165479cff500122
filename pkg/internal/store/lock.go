package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// A Lock is held on a cluster directory that is in step with its remote.
type Lock struct {
	Repo        ports.Repository
	store       Store
	unlockClone func()
	// lease is nil if there is no remote.
	lease ports.Lease
}

// Lock takes the clone's lock and the remote's, and syncs. Command is shown to those who wait.
func (s Store) Lock(ctx context.Context, command string) (*Lock, error) {
	r, err := s.Ports.Git(ctx, s.Dir)
	if errors.Is(err, repo.ErrNoRepository) {
		return nil, hint.With(fmt.Errorf("%s is %w, which every change is recorded in", s.Dir, err), "run git init there")
	} else if err != nil {
		return nil, err
	}
	s.configure(r, api.Git{}, command)
	l, giveUp := &Lock{Repo: r, store: s}, time.Now().Add(s.LockTimeout)
	l.unlockClone, err = s.lockClone(ctx, r, giveUp)
	if err != nil {
		return nil, err
	}
	// Syncing may bring another name or other branches than the lock was taken for.
	for locked := (Home{}); ; {
		home, err := s.home(r.Root())
		if err == nil && home == locked {
			return l, nil
		}
		if err == nil {
			l.releaseLease(ctx)
			s.configure(r, home.Git, command)
			locked, err = home, l.lockAndSync(ctx, home.Name, giveUp)
		}
		if err != nil {
			l.Release(ctx)
			return nil, err
		}
	}
}

func (s Store) waiting(holder string) {
	s.Report.Note("Waiting for the lock, which is held by " + holder)
}

func (s Store) lockClone(ctx context.Context, r ports.Remote, giveUp time.Time) (unlock func(), err error) {
	waiting, cancel := context.WithDeadline(ctx, giveUp)
	defer cancel()
	var busy repo.BusyError
	unlock, err = r.Lock(waiting, func(holder string) {
		busy.Holder = holder
		s.waiting(holder)
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, hint.With(fmt.Errorf("gave up after %s: %w", s.LockTimeout, busy), "nothing was changed; let that run end, or wait longer with --lock-timeout")
	}
	return unlock, err
}

func (l *Lock) lockAndSync(ctx context.Context, name string, giveUp time.Time) (err error) {
	l.lease, err = l.Repo.LockRemote(ctx, name, giveUp, l.store.waiting)
	if _, busy := errors.AsType[repo.BusyError](err); busy {
		return hint.With(fmt.Errorf("gave up after %s: %w", l.store.LockTimeout, err), "nothing was changed; wait longer with --lock-timeout, or, if that run is dead, run kubectl pools unlock")
	} else if err != nil {
		return err
	}
	if err := l.Repo.Sync(ctx); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(l.store.Dir, filepath.Dir(cluster.SnapshotFile))); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A shallow clone needs the last run's commit, which tells what a revert has brought back or taken away.
	return l.Repo.Deepen(ctx, name, func(c repo.Commit) bool { return runOf(c).Converges() })
}

// Check returns why nothing more may be disrupted: the lock is lost, or the run is interrupted.
func (l *Lock) Check(ctx context.Context) error {
	if l.lease == nil {
		return context.Cause(ctx)
	}
	return l.lease.Check(ctx)
}

func (l *Lock) releaseLease(ctx context.Context) {
	if l.lease == nil {
		return
	}
	if err := l.lease.Release(ctx); err != nil {
		l.store.Report.Warn(err.Error())
	}
	l.lease = nil
}

// Release gives both locks up.
func (l *Lock) Release(ctx context.Context) {
	defer l.unlockClone()
	l.releaseLease(ctx)
	if files, branch := l.Repo.Unmerged(); len(files) > 0 {
		l.store.Report.Warn(fmt.Sprintf("your changes to %s must reach %s by pull request, or the next apply from there undoes them",
			strings.Join(files, ", "), cmp.Or(branch, "the protected branch")))
	}
}
