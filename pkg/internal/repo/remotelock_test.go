package repo

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

const lockRef = "refs/pools/locks/prod"

// lock returns the lock of prod. It is never renewed and never expires, until a test says otherwise.
func (w tree) lock() *RemoteLock {
	l := must(w.openWith("prod", Settings{Command: "scale gpu=4"}).RemoteLock(w.Context(), "prod"))
	l.timing = timing{renew: time.Hour, trust: time.Hour, expire: time.Hour, watch: time.Hour, grace: time.Hour, poll: 10 * time.Millisecond}
	return l
}

func (w tree) try(l *RemoteLock) (*Lease, error) {
	lease, err := l.Take(w.Context(), time.Now(), nil)
	if err == nil {
		w.Cleanup(func() { lease.stop(); lease.pushing.Lock() })
	}
	return lease, err
}

func (w tree) busy(l *RemoteLock) {
	w.Helper()
	if _, err := w.try(l); !errors.As(err, &BusyError{}) {
		w.Fatalf("Take() = %v", err)
	}
}

func TestOneOfManyGetsTheLock(t *testing.T) {
	w, theirs, remote := team(t)
	w.git("clone", "--depth=1", "file://"+remote.dir, "../ci")
	w.sub("../ci").git("switch", "--detach")
	leases := make(chan *Lease, 3)
	var group errgroup.Group
	for _, clone := range []tree{w, theirs, w.sub("../ci")} {
		l := clone.lock()
		group.Go(func() error {
			lease, err := l.Take(t.Context(), time.Now(), nil)
			if err == nil {
				leases <- lease
			} else if !errors.As(err, &BusyError{}) {
				return err
			}
			return nil
		})
	}
	w.ok(group.Wait())
	w.equal(len(leases), 1)
	w.ok((<-leases).Release(t.Context()))
	w.equal(remote.git("for-each-ref", "refs/pools"), "")
}

func TestWaitingNamesTheHolder(t *testing.T) {
	w, theirs, _ := team(t)
	first := must(theirs.try(theirs.lock()))
	var told string
	second := must(w.lock().Take(t.Context(), time.Now().Add(time.Minute), func(holder string) {
		told = holder
		interrupted, cancel := context.WithCancel(t.Context())
		cancel()
		_ = first.Release(interrupted)
	}))
	_, host := whoAmI()
	if !strings.HasPrefix(told, "Tester <tester@example.com> on "+host+`, running "scale gpu=4" since 2`) {
		t.Errorf("told %q", told)
	}
	w.ok(second.Release(t.Context()))
	w.status()
}

func TestOnlyTheSameCloneTakesOverAtOnce(t *testing.T) {
	w, _, _ := team(t)
	dead := must(w.try(w.lock()))
	w.ok(exec.Command("cp", "-r", w.dir, w.dir+"-copy").Run())
	w.busy(w.sub("../work-copy").lock())
	w.git("worktree", "add", "../linked")
	must(w.try(w.sub("../linked").lock()))
	w.equal(dead.Check(t.Context()), errLockLost)
}

func TestExpiryIgnoresTheHoldersClock(t *testing.T) {
	for _, date := range []string{"2001-01-01T00:00:00Z", "2090-01-01T00:00:00Z"} {
		w, theirs, remote := team(t)
		t.Setenv("GIT_AUTHOR_DATE", date)
		t.Setenv("GIT_COMMITTER_DATE", date)
		theirs.git("push", "origin", theirs.git("commit-tree", "-m", "lock", emptyTree)+":"+lockRef)
		l := w.lock()
		w.busy(l)

		// What this clone saw in an earlier command counts.
		w.ok(os.WriteFile(l.repo.lockPath()+".seen", []byte(remote.git("rev-parse", lockRef)+" "+time.Now().Add(-2*time.Hour).Format(time.RFC3339)), 0o644))
		must(w.try(l))
	}
}

func TestRenewalPutsOffExpiry(t *testing.T) {
	w, theirs, remote := team(t)
	held := theirs.lock()
	held.renew = 20 * time.Millisecond
	lease := must(theirs.try(held))
	l := w.lock()
	first := must(l.Holder(t.Context()))
	w.equal(must(l.Renewed(t.Context(), first, func(time.Duration) {})), true)
	w.equal(must(l.Holder(t.Context())).seen.After(first.seen), true)
	w.equal(remote.git("merge-base", first.commit, lockRef), first.commit)

	lease.stop()
	l.expire = 200 * time.Millisecond
	next := must(l.Take(t.Context(), time.Now().Add(time.Minute), func(string) {}))
	w.ok(lease.Release(t.Context()))
	w.ok(next.Check(t.Context()))
	w.ok(next.Release(t.Context()))
}

func TestReleaseLetsARenewalEnd(t *testing.T) {
	w, _, remote := team(t)
	lease := must(w.try(w.lock()))
	remote.script("hooks/pre-receive", "touch begun; until [ -e go ]; do sleep 0.01; done")
	renewed := make(chan error)
	go func() { renewed <- lease.renew() }()
	for err := os.ErrNotExist; err != nil; _, err = os.Stat(remote.sub("begun").dir) {
		w.ok(wait.Sleep(t.Context(), time.Millisecond))
	}
	lease.stop()
	remote.write("go", "")
	w.ok(<-renewed)
	w.ok(lease.Release(t.Context()))
	w.equal(remote.git("for-each-ref", lockRef), "")
}

func TestCheckWhileTheRemoteIsAway(t *testing.T) {
	w, _, remote := team(t)
	lease := must(w.try(w.lock()))
	w.ok(os.Rename(remote.dir, remote.dir+"-away"))
	w.ok(lease.Check(t.Context()))
	lease.renewed.Store(new(time.Now().Add(-2 * time.Hour)))
	w.fails(lease.Check(t.Context()), "could not be renewed")
	w.ok(os.Rename(remote.dir+"-away", remote.dir))
	w.fails(lease.Check(t.Context()), "could not be renewed")
}

func TestLossEndsTheRunUnasked(t *testing.T) {
	age := func(lease *Lease) { lease.renewed.Store(new(time.Now().Add(-2 * time.Hour))) }
	for name, tt := range map[string]struct {
		lose func(remote tree, lease *Lease)
		want string
	}{
		"removed":    {func(remote tree, _ *Lease) { remote.git("update-ref", "-d", lockRef) }, "removed or taken over"},
		"taken over": {func(remote tree, _ *Lease) { remote.git("update-ref", lockRef, "main") }, "removed or taken over"},
		"remote refuses": {func(remote tree, lease *Lease) {
			remote.script("hooks/pre-receive", "exit 1")
			age(lease)
		}, "could not be renewed"},
		"renewal hangs": {func(remote tree, lease *Lease) {
			lease.pushing.Lock()
			remote.Cleanup(lease.pushing.Unlock)
			age(lease)
		}, "does not answer"},
	} {
		t.Run(name, func(t *testing.T) {
			w, _, remote := team(t)
			l := w.lock()
			l.watch, l.grace = 10*time.Millisecond, 100*time.Millisecond
			lease := must(l.Take(t.Context(), time.Now(), nil))
			t.Cleanup(func() { _ = lease.Release(context.Background()) })
			ctx, stop := l.repo.WhileLocked(t.Context())
			defer stop()
			tt.lose(remote, lease)
			<-ctx.Done()
			w.fails(context.Cause(ctx), "lost its lock", tt.want)

			before := w.git("rev-parse", "HEAD")
			_, err := l.repo.Record(t.Context(), change(snapshotFile, "late\n"))
			w.equal(err, context.Cause(ctx))
			w.equal(w.git("rev-parse", "HEAD"), before)
			w.status()
		})
	}
}

func TestBrokenLockStopsItsRun(t *testing.T) {
	w, theirs, _ := team(t)
	held, l := theirs.lock(), w.lock()
	lease := must(theirs.try(held))
	holder := must(l.Holder(t.Context()))
	w.ok(lease.renew())
	w.ok(l.Break(t.Context(), holder))
	c := change(operationFile, "op\n")
	c.Undo = true
	_, err := held.repo.Record(t.Context(), c)
	w.equal(err, errLockLost)
	theirs.status()

	must(theirs.try(theirs.lock()))
	w.fails(l.Break(t.Context(), holder), "just passed")
	w.busy(l)
}

func TestRemoteRejectsTheLock(t *testing.T) {
	w, _, remote := team(t)
	remote.script("hooks/update", `case $1 in refs/heads/*) ;; *) echo only branches here; exit 1; esac`)
	_, err := w.try(w.lock())
	w.fails(err, "only branches here", lockRef, "--offline")
}
