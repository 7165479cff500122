package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// A Guard returns why nothing more may be disrupted, such as a lock that was lost.
type Guard func(context.Context) error

// blameLostLock gives the one reason for all that failed when the lock was lost.
func blameLostLock(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, cluster.ErrLockLost) {
		return cause
	}
	return err
}

// A Home holds what a run needs before it can take the lock: the cluster's name and its git settings.
type Home struct {
	Name string
	Git  api.Git
}

// FindHome returns the home that cluster.yaml states, or if that is broken, the newest one that a commit does.
func FindHome(ctx context.Context, env Env) (Home, error) {
	r, err := repo.Open(ctx, env.Dir)
	if err != nil {
		return Home{}, err
	}
	h, err := findHome(env, r, "")
	const furthest = 20
	for back := 0; err != nil && back < furthest; back++ {
		if file, _, invalid := parseAt(ctx, r, fmt.Sprintf("HEAD~%d", back)); invalid == nil {
			return Home{file.Cluster.Name, file.Cluster.Git}, nil
		}
	}
	return h, err
}

// findHome reads cluster.yaml. Only init may go without one, since it names the cluster itself.
func findHome(env Env, r *repo.Repo, command string) (h Home, err error) {
	if env.Home.Name != "" {
		return env.Home, nil
	}
	if h.Name, h.Git, err = config.Home(env.Dir); err == nil {
		return h, nil
	}
	if words := strings.Fields(command); errors.Is(err, fs.ErrNotExist) && len(words) > 1 && words[0] == "init" {
		return Home{Name: words[1]}, nil
	}
	_, everything := config.Load(env.Dir, r.Root())
	return h, cmp.Or(everything, err)
}

func (e Env) configure(r *repo.Repo, git api.Git, command string) {
	settings := repo.Settings{Branch: git.Branch, StateBranch: git.StateBranch, Offline: e.Offline, Command: command}
	if e.Report != nil {
		settings.Warn = e.Report.Warn
	}
	r.Configure(settings)
}

// OpenRepo opens the repository of a cluster directory, for reading.
func OpenRepo(ctx context.Context, env Env) (*repo.Repo, error) {
	r, err := repo.Open(ctx, env.Dir)
	if err != nil {
		return nil, err
	}
	// Whoever loads cluster.yaml reports its mistakes, all at once.
	_, git, _ := config.Home(env.Dir)
	env.configure(r, git, "")
	r.FetchState(ctx)
	return r, nil
}

// Locked runs work on a cluster directory that is locked and in step with its remote.
func Locked(ctx context.Context, env Env, command string, work func(*repo.Repo, Guard) error) error {
	r, err := repo.Open(ctx, env.Dir)
	if errors.Is(err, repo.ErrNoRepository) {
		return fmt.Errorf("%s is %w, which every change is recorded in\nhint: run git init there", env.Dir, err)
	} else if err != nil {
		return err
	}
	env.configure(r, api.Git{}, command)
	l := locker{Env: env, repo: r, command: command, giveUp: time.Now().Add(env.LockTimeout)}
	unlock, err := l.lockClone(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	defer l.remindOfPullRequest()
	for {
		if err := l.lockRemote(ctx, work); !errors.Is(err, errMoved) {
			return err
		}
	}
}

// errMoved means that syncing brought another name or other branches than the lock was taken for.
var errMoved = errors.New("the cluster has moved")

type locker struct {
	Env
	repo    *repo.Repo
	command string
	giveUp  time.Time
}

func (l locker) waiting(holder string) {
	l.Report.Note("Waiting for the lock, which is held by " + holder)
}

func (l locker) lockClone(ctx context.Context) (unlock func(), err error) {
	patient, cancel := context.WithDeadline(ctx, l.giveUp)
	defer cancel()
	var busy repo.BusyError
	unlock, err = l.repo.Lock(patient, func(holder string) {
		busy.Holder = holder
		l.waiting(holder)
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, fmt.Errorf("gave up after %s: %w\nhint: nothing was changed; let that run end, or wait longer with --lock-timeout", l.LockTimeout, busy)
	}
	return unlock, err
}

func (l locker) lockRemote(ctx context.Context, work func(*repo.Repo, Guard) error) error {
	h, err := findHome(l.Env, l.repo, l.command)
	if err != nil {
		return err
	}
	l.configure(l.repo, h.Git, l.command)
	lock, err := l.repo.RemoteLock(ctx, h.Name)
	if err != nil {
		return err
	}
	guard := context.Cause
	if lock != nil {
		lease, err := lock.Take(ctx, l.giveUp, l.waiting)
		if _, busy := errors.AsType[repo.BusyError](err); busy {
			return fmt.Errorf("gave up after %s: %w\nhint: nothing was changed; wait longer with --lock-timeout, or, if that run is dead, run kubectl pools unlock", l.LockTimeout, err)
		} else if err != nil {
			return err
		}
		defer func() {
			if err := lease.Release(ctx); err != nil {
				l.Report.Warn(err.Error())
			}
		}()
		guard = lease.Check
	}
	if err := syncRepo(ctx, l.repo, l.Dir, h.Name); err != nil {
		return err
	}
	if now, err := findHome(l.Env, l.repo, l.command); err != nil {
		return err
	} else if now != h {
		return errMoved
	}
	return work(l.repo, guard)
}

func (l locker) remindOfPullRequest() {
	if files, branch := l.repo.Unmerged(); len(files) > 0 {
		l.Report.Warn(fmt.Sprintf("your changes to %s must reach %s by pull request, or the next apply from there undoes them",
			strings.Join(files, ", "), cmp.Or(branch, "the protected branch")))
	}
}
