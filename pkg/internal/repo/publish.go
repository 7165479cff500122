package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
)

// pushAttempts bounds how often others may get in first.
const pushAttempts = 10

// errStale means that a change was planned from files that the remote has changed since.
var errStale = errors.New("the plan is stale")

// A delivery is a branch on its way to the remote.
type delivery struct {
	head
	up    upstream
	fresh string // the commit that was just made, if any
	// basis names the paths that an undoable commit was planned from. It is nil for a result, which must land.
	basis []string
}

// publish pushes the branch, never by force, if it is ahead. If others have pushed, it sends our commits
// rebuilt on theirs. It returns what it pushed, or "", and whether that leaves out commits of the user's.
func (r *Repo) publish(ctx context.Context, d delivery) (pushed string, partial bool, err error) {
	local, l := context.WithoutCancel(ctx), r.link(d.up.remote)
	known, err := r.resolve(local, d.up.tracking())
	if err != nil {
		return "", false, err
	}
	for range pushAttempts {
		var ahead, behind bool
		if ahead, behind, err = r.compare(local, d.commit, known); err != nil || !ahead {
			return "", false, err
		}
		tip := d.commit
		if behind {
			if tip, partial, err = r.rebuild(local, d, known); err != nil {
				return "", false, err
			}
		}
		if err = l.push(ctx, tip+":"+d.up.ref()); err == nil {
			// git has done this already unless the clone follows a single, other branch. Either way it is only a cache.
			_ = r.moveRef(local, d.up.tracking(), known, tip, "push")
			return tip, partial, nil
		}
		now, failed := r.fetch(ctx, l, d.up)
		if failed != nil || now == known {
			break
		}
		if missing, _, failed := r.compare(local, tip, now); failed == nil && !missing {
			return tip, partial, nil // only the answer was lost
		}
		if lost := r.checkLease(ctx); lost != nil {
			return "", false, lost
		}
		known = now
	}
	return "", false, err
}

func (r *Repo) rebuild(ctx context.Context, d delivery, theirs string) (tip string, partial bool, err error) {
	own, foreign, err := r.unpushed(ctx, d.commit, theirs, d.fresh)
	if err != nil {
		return "", false, err
	}
	if d.basis == nil {
		tip, err = r.replay(ctx, d.head, own, theirs, r.settleState)
		return tip, foreign, err
	}
	fork, err := r.ask(ctx, "merge-base", d.commit, theirs)
	if err != nil {
		return "", false, err
	}
	edits, err := r.diff(ctx, fork, theirs, d.basis...)
	switch {
	case err != nil:
		return "", false, err
	case len(edits) > 0:
		return "", false, fmt.Errorf("someone has just changed %s there, so %w", edits[0].after.Path, errStale)
	case foreign:
		return "", false, errForeignCommits
	}
	tip, err = r.replay(ctx, d.head, own, theirs, nil)
	return tip, false, err
}

// settleState lets whoever holds the lock have the last word on the cluster's state.
func (r *Repo) settleState(ours, _ entry) (entry, bool) { return ours, r.isState(ours.Path) }

// deliver publishes a branch, and then has move put it at what was pushed.
func (r *Repo) deliver(ctx context.Context, d delivery, done Recorded, move func(to string) error) (Recorded, error) {
	pushed, partial, err := r.publish(ctx, d)
	if err != nil || pushed == "" {
		return done, err
	}
	local := context.WithoutCancel(ctx)
	if done.PushedTo = d.up.String(); d.up.untracked {
		// Only for the user's convenience, as `git push --set-upstream` does.
		_, _ = r.git(local, "config", "branch."+d.branch+".remote", d.up.remote)
		_, _ = r.git(local, "config", "branch."+d.branch+".merge", d.up.ref())
	}
	if pushed == d.commit {
		return done, nil
	}
	if d.fresh != "" {
		short, _ := r.git(local, "rev-parse", "--short", pushed)
		done.Hash = cmp.Or(short, pushed)
	}
	if err = errForeignCommits; !partial {
		err = move(pushed)
	}
	if err != nil && r.settings.Warn != nil {
		r.settings.Warn(fmt.Sprintf("the record is on %s, on top of someone else's push, but %s could not follow: %v\nhint: run `git pull --rebase --autostash %s %s`",
			d.up, d.name(), err, d.up.remote, d.up.branch))
	}
	return done, nil
}

// remedy says what to do about a commit that was undone because it could not be pushed.
func (r *Repo) remedy(up upstream, err error) string {
	_, diverged := errors.AsType[divergence](err)
	switch {
	case errors.Is(err, errStale):
		return "run the same command again"
	case diverged:
		return fmt.Sprintf("run `git pull --rebase %s %s`, then the same command again", up.remote, up.branch)
	case !strings.Contains(err.Error(), "[remote rejected]"):
		return fmt.Sprintf("make sure that you can push to %s and run the same command again, or go on without the remote with --offline", up)
	case r.settings.StateBranch != "":
		return fmt.Sprintf("let the remote accept your pushes to %s, or choose another git.state_branch", up.branch)
	}
	return fmt.Sprintf("if %s is protected, set git.state_branch in cluster.yaml to a branch that you may push to, such as pools-state", up.branch)
}
