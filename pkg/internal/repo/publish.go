package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// pushAttempts bounds how often others may get in first.
const pushAttempts = 10

// errStale means that a change was planned from files that the remote has changed since.
var errStale = errors.New("the plan is stale")

// A delivery is a branch on its way to the remote.
type delivery struct {
	head
	repo  *Repo
	up    upstream
	fresh string // the commit that was just made, if any
	// paths are the cluster's files and folders, which the commit was planned from.
	paths []string
	// undoable is false for a result, which must land.
	undoable bool
}

func (d delivery) covers(name string) bool {
	return slices.ContainsFunc(d.paths, func(path string) bool {
		return name == path || strings.HasSuffix(path, "/") && strings.HasPrefix(name, path)
	})
}

// publish pushes the branch, always as a fast-forward, if it is ahead. If others have pushed, it sends our commits
// rebuilt on theirs. It returns what it pushed, or "", and whether that leaves out commits of the user's.
func (d delivery) publish(ctx context.Context) (pushed string, partial bool, err error) {
	local, l := context.WithoutCancel(ctx), d.repo.git.link(d.up.remote)
	known, err := d.repo.git.resolve(local, d.up.tracking())
	if err != nil {
		return "", false, err
	}
	for range pushAttempts {
		var tip string
		if tip, partial, err = d.tipToPush(local, known); err != nil || tip == "" {
			return "", false, err
		}
		// Even a fast-forward is wrong after a force-push that we have not seen: it would bring back what was dropped.
		if err = l.push(ctx, tip+":"+d.up.ref(), "--force-with-lease="+d.up.ref()+":"+known, "--recurse-submodules=check"); err == nil {
			// git has done this already unless the clone follows a single, other branch. Either way it is only a cache.
			_ = d.repo.git.moveRef(local, d.up.tracking(), known, tip, "push")
			return tip, partial, nil
		}
		now, failed := d.repo.git.fetch(ctx, l, d.up)
		if failed != nil || now == known {
			break
		}
		if missing, _, failed := d.repo.git.compare(local, tip, now); failed == nil && !missing {
			return tip, partial, nil // only the answer was lost
		}
		if lost := d.repo.checkLease(ctx); lost != nil {
			return "", false, lost
		}
		known = now
	}
	return "", false, err
}

// tipToPush returns a commit on top of theirs that adds only what may be pushed, or "" if there is nothing to add.
func (d delivery) tipToPush(ctx context.Context, theirs string) (tip string, partial bool, err error) {
	ahead, behind, err := d.repo.git.compare(ctx, d.commit, theirs)
	if err != nil || !ahead {
		return "", false, err
	}
	o, err := d.repo.git.outgoing(ctx, d.up, d.commit, theirs)
	if err != nil {
		return "", false, err
	}
	withheld, err := d.withheld(ctx, o, theirs == "")
	if err != nil || !behind && len(o.dropped)+len(withheld) == 0 {
		return d.commit, false, err
	}
	own, foreign, err := d.repo.git.unpushed(ctx, d.commit, theirs, d.fresh, o)
	if err != nil {
		return "", false, err
	}
	own = slices.DeleteFunc(own, func(commit string) bool { return withheld[commit] != nil })
	if len(own) == 0 && !behind {
		return "", false, nil
	}
	// Without the user's commits, ours would start a history of their own on a branch that the remote lacks.
	if !d.undoable && theirs != "" {
		tip, err = d.repo.git.replay(ctx, d.head, own, theirs, d.repo.tree.settleState)
		return tip, foreign || len(withheld) > 0, err
	}
	for _, commit := range o.unpublished {
		if withheld[commit] != nil && !behind {
			return "", false, withheld[commit]
		}
	}
	if err := d.checkNotStale(ctx, o, theirs); err != nil {
		return "", false, err
	}
	if foreign || len(withheld) > 0 {
		return "", false, errForeignCommits
	}
	tip, err = d.repo.git.replay(ctx, d.head, own, theirs, nil)
	return tip, false, err
}

// checkNotStale fails if the cluster's files on the remote are no longer those that the branch started from.
func (d delivery) checkNotStale(ctx context.Context, o outgoing, theirs string) error {
	fork, err := d.repo.git.ask(ctx, "merge-base", d.commit, theirs)
	if err != nil {
		return err
	}
	if len(o.dropped) > 0 {
		fork = o.dropped[0]
	}
	edits, err := d.repo.git.diff(ctx, fork, theirs, d.paths...)
	if err == nil && len(edits) > 0 {
		return fmt.Errorf("someone has just changed %s there, so %w", edits[0].after.Path, errStale)
	}
	return err
}

// settleState lets whoever holds the lock have the last word on the cluster's state.
func (w workTree) settleState(ours, _ entry) (entry, bool) { return ours, w.isState(ours.Path) }

// deliver publishes a branch, and then has move put it at what was pushed.
func (d delivery) deliver(ctx context.Context, done Recorded, move func(to string) error) (Recorded, error) {
	pushed, partial, err := d.publish(ctx)
	if err != nil || pushed == "" {
		return done, err
	}
	local := context.WithoutCancel(ctx)
	if !partial {
		d.repo.git.made.forget(d.head)
	}
	done.PushedTo = d.up.String()
	if d.up.untracked {
		// Only for the user's convenience, as `git push --set-upstream` does.
		_, _ = d.repo.git.run(local, "config", "branch."+d.branch+".remote", d.up.remote)
		_, _ = d.repo.git.run(local, "config", "branch."+d.branch+".merge", d.up.ref())
	}
	if pushed == d.commit {
		return done, nil
	}
	if d.fresh != "" {
		short, _ := d.repo.git.run(local, "rev-parse", "--short", pushed)
		done.Hash = cmp.Or(short, pushed)
	}
	err = errForeignCommits
	if !partial {
		err = move(pushed)
	}
	if err != nil && d.repo.settings.Warn != nil {
		d.repo.settings.Warn(fmt.Sprintf("the record is on %s, but %s could not follow: %v\nhint: run `git pull --rebase --autostash %s %s`",
			d.up, d.name(), err, d.up.remote, d.up.branch))
	}
	return done, nil
}

// remedy says what to do about a commit that was undone because it could not be pushed.
func (d delivery) remedy(err error) string {
	up := d.up
	_, diverged := errors.AsType[divergence](err)
	withheld, isWithheld := errors.AsType[withheldError](err)
	switch {
	case isWithheld:
		return withheld.remedy
	case errors.Is(err, errStale):
		return "run the same command again"
	case diverged:
		return fmt.Sprintf("run `git pull --rebase %s %s`, then the same command again", hint.Quote(up.remote), hint.Quote(up.branch))
	case gitSaid(err, "--recurse-submodules=on-demand"):
		return "push the submodule's commits, then run the same command again"
	case !gitSaid(err, "[remote rejected]"):
		return fmt.Sprintf("make sure that you can push to %s and run the same command again, or go on without the remote with --offline", up)
	case d.repo.settings.StateBranch != "":
		return fmt.Sprintf("let the remote accept your pushes to %s, or choose another git.state_branch", up.branch)
	}
	return fmt.Sprintf("if %s is protected, set git.state_branch in cluster.yaml to a branch that you may push to, such as pools-state", up.branch)
}
