package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// Sync readies the repository for a run. It finishes what a killed [Repo.Record] left half done and,
// if there is a remote, fetches, fast-forwards, follows a force-push, and moves unpushed commits of ours onto the remote's.
// It fails if the branch has diverged otherwise, if it lacks the branch that holds what is wanted,
// if the remote cannot be reached, or if a commit could not be made later.
func (r *Repo) Sync(ctx context.Context) error {
	unlock, err := r.git.lockBranch(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	h, up, err := r.begin(ctx)
	if err != nil || up == nil {
		return err
	}
	l := r.git.link(up.remote)
	refs, err := l.list(ctx, "HEAD", branches+"*")
	if err != nil {
		return err
	}
	if err := r.learnBranches(h, up, refs); err != nil {
		return err
	}
	if known, _ := r.git.resolve(ctx, up.tracking()); known != "" && refs[up.ref()] == "" {
		return hint.With(fmt.Errorf("%s has been deleted, and a run would bring its history back", up), "if that is right, run `git push %s HEAD:%s` first", hint.Quote(up.remote), hint.Quote(up.ref()))
	}
	theirs, err := r.git.track(ctx, l, *up, refs[up.ref()])
	if err != nil {
		return err
	}
	tip, err := r.catchUp(ctx, h, *up, theirs)
	if diverged, ok := errors.AsType[divergence](err); ok {
		return hint.With(fmt.Errorf("%s and %s have diverged: %w", h.name(), up, diverged), "run `git pull --rebase %s %s`, then try again", hint.Quote(up.remote), hint.Quote(up.branch))
	} else if err != nil {
		return err
	}
	if wanted := up.on(r.wantedBranch()); wanted.branch != up.branch && refs[wanted.ref()] != "" {
		if err := r.requireBranch(ctx, h, tip, wanted, refs[wanted.ref()]); err != nil {
			return err
		}
	}
	if state := up.on(r.settings.StateBranch); state.branch != "" {
		if err := r.syncStateBranch(ctx, h, state, refs[state.ref()]); err != nil {
			return err
		}
	}
	if err := r.tree.follow(context.WithoutCancel(ctx), h, tip); err != nil {
		return hint.With(fmt.Errorf("bring %s up to %s: %w", h.name(), up, err), "combine your edits with the remote's (`git pull --rebase --autostash %s %s`), then try again", hint.Quote(up.remote), hint.Quote(up.branch))
	}
	return nil
}

// begin is the start of all work on a branch. The upstream is nil if there is no remote, or it is not to be used.
func (r *Repo) begin(ctx context.Context) (head, *upstream, error) {
	h, err := r.tree.head(ctx)
	if err != nil {
		return h, nil, err
	}
	if h.commit, err = r.tree.finishPending(context.WithoutCancel(ctx), h); err != nil {
		return h, nil, fmt.Errorf("finish an interrupted commit: %w", err)
	}
	if err := r.checkStateBranch(ctx); err != nil || r.settings.Offline {
		return h, nil, err
	}
	up, err := r.upstream(ctx, h.branch)
	return h, up, err
}

// learnBranches takes the default branch from the remote's refs, and checks the settings against them.
func (r *Repo) learnBranches(h head, up *upstream, refs map[string]string) error {
	var named bool
	r.defaultBranch, named = strings.CutPrefix(refs["HEAD"], branches)
	if !named {
		// The HEAD of a bare repository often names a master that nobody ever pushed.
		r.defaultBranch = ""
		if refs[branches+"main"] != "" {
			r.defaultBranch = "main"
		}
	}
	// A forge makes the first branch that it is sent the default, even if that is the state branch.
	if r.defaultBranch == r.settings.StateBranch && r.defaultBranch != "" && r.settings.Branch == "" {
		return hint.With(fmt.Errorf("git.state_branch is %s, the default branch of %s", r.defaultBranch, up.remote), "choose another name, or set git.branch to the branch that people change")
	}
	if wanted := r.settings.Branch; wanted != "" && wanted != h.branch && refs[branches+wanted] == "" {
		return hint.With(fmt.Errorf("git.branch is %s, and %s has no such branch", wanted, up.remote), "correct it in cluster.yaml, or push that branch")
	}
	if h.branch == "" {
		up.branch = r.wantedBranch()
		if up.branch == "" {
			return hint.With(fmt.Errorf("HEAD is on no branch, and %s has no default branch", up.remote), "run `git switch BRANCH`, or set git.branch in cluster.yaml")
		}
	}
	return nil
}

// catchUp returns the commit at which h has all that theirs has. It moves nothing.
func (r *Repo) catchUp(ctx context.Context, h head, up upstream, theirs string) (string, error) {
	ahead, behind, err := r.git.relate(ctx, up, h.commit, theirs)
	switch {
	case err != nil || !ahead && !behind:
		return h.commit, err
	case !ahead:
		return theirs, nil
	}
	o, err := r.git.outgoing(ctx, up, h.commit, theirs)
	if err != nil {
		return "", err
	}
	if unmerged, is := errors.AsType[withheldError](r.git.made.checkMerged(h, up, o)); is && h.branch == "" && r.settings.StateBranch == "" {
		return "", hint.With(fmt.Errorf("%w, and a run would push it there", unmerged), "%s", unmerged.remedy)
	}
	if !behind && len(o.dropped) == 0 {
		return h.commit, nil
	}
	own, foreign, err := r.git.unpushed(ctx, h.commit, theirs, "", o)
	switch {
	case err != nil:
		return "", err
	case foreign && len(o.dropped) > 0:
		return "", divergence(fmt.Sprintf("a force-push has dropped %.7s, which your commits are on top of", o.dropped[0]))
	case foreign:
		return "", errForeignCommits
	case len(o.dropped) == 0:
		return r.git.replay(ctx, h, own, theirs, nil)
	}
	if r.settings.Warn != nil {
		r.settings.Warn(fmt.Sprintf("a force-push has dropped %.7s from %s, so %s lets go of it too; git reflog still has it", o.dropped[0], up, h.name()))
	}
	return r.git.replay(ctx, h, own, theirs, r.tree.settleState)
}

// requireBranch keeps an old topic branch from undoing what has been merged since.
func (r *Repo) requireBranch(ctx context.Context, h head, tip string, wanted upstream, listed string) error {
	theirs, err := r.git.track(ctx, r.git.link(wanted.remote), wanted, listed)
	if err != nil {
		return err
	}
	if _, behind, err := r.git.relate(ctx, wanted, tip, theirs); err != nil || !behind {
		return err
	}
	return hint.With(fmt.Errorf("%s lacks commits of %s, so it may describe the cluster as it used to be", h.name(), wanted), "run `git merge %s` or `git switch %s`; if the cluster lives on another branch, set git.branch in cluster.yaml", hint.Quote(wanted.String()), hint.Quote(wanted.branch))
}

// follow moves the checked-out branch and the work tree to a commit. Staged and modified files stay
// as they are, and if that cannot be, nothing moves. One git process does it all, so a kill does not split it.
func (w workTree) follow(ctx context.Context, h head, to string) error {
	if to == h.commit {
		return nil
	}
	rewritten, _, err := w.git.compare(ctx, h.commit, to)
	if err != nil {
		return err
	}
	args := []string{"merge", "--quiet", "--ff-only", "--no-overwrite-ignore", to}
	if rewritten {
		args = []string{"checkout", "--quiet", "--no-overwrite-ignore", "--no-recurse-submodules", "--detach", to}
		if h.branch != "" {
			args = append(args[:4], "-B", h.branch, to)
		}
	}
	move := func() error {
		if now, err := w.head(ctx); err != nil || now.branch != h.branch || now.commit != h.commit {
			return cmp.Or(err, errors.New("HEAD has moved in the meantime"))
		}
		git := command{dir: w.git.root, config: []string{"merge.autoStash=false", "branch." + h.name() + ".mergeOptions=", "core.hooksPath=" + os.DevNull}}
		_, err := git.run(ctx, args...)
		return err
	}
	refusal := move()
	if refusal == nil {
		return nil
	}
	// git minds an edit even if the very same one is arriving, as after a pull request, unless it is staged.
	arriving, err := w.arrivingEdits(ctx, h.commit, to)
	if err != nil || len(arriving) == 0 {
		return refusal
	}
	restoreIndex, err := w.saveIndex(ctx, arriving)
	if err != nil {
		return refusal
	}
	if err = w.stage(ctx, arriving); err == nil {
		err = move()
	}
	if err != nil {
		return errors.Join(err, restoreIndex())
	}
	return nil
}

// arrivingEdits returns the cluster's files that are not staged, and already are as the commit to has them.
func (w workTree) arrivingEdits(ctx context.Context, from, to string) ([]entry, error) {
	edits, err := w.git.diff(ctx, from, to, w.ownPaths()...)
	if err != nil {
		return nil, err
	}
	staged, err := w.git.run(ctx, "diff-index", "--cached", "--name-only", "-z", cmp.Or(from, emptyTree), "--")
	if err != nil {
		return nil, err
	}
	var arriving []entry
	for _, e := range edits {
		if !slices.Contains(strings.Split(staged, "\x00"), e.after.Path) && w.inPlace(ctx, e.after) {
			arriving = append(arriving, e.after)
		}
	}
	return arriving, nil
}
