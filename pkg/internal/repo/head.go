package repo

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A head is the checked-out branch, found fit to take a commit.
type head struct {
	branch            string // "main"; "" if HEAD is detached
	commit            string // "" while the branch is unborn
	author, committer object.Signature
}

func (h head) name() string { return cmp.Or(h.branch, "HEAD") }

func (h head) ref() string {
	if h.branch == "" {
		return "HEAD"
	}
	return branches + h.branch
}

// currentBranch returns "" if HEAD is detached.
func (g database) currentBranch(ctx context.Context) (string, error) {
	ref, err := g.ask(ctx, "symbolic-ref", "--quiet", "HEAD")
	return strings.TrimPrefix(ref, branches), err
}

// head fails if the work tree is in no state for a commit of ours.
func (w workTree) head(ctx context.Context) (h head, err error) {
	for _, busy := range []struct{ marker, verb string }{
		{"rebase-merge", "rebase"},
		{"rebase-apply/applying", "am"},
		{"rebase-apply", "rebase"},
		{"MERGE_HEAD", "merge"},
		{"CHERRY_PICK_HEAD", "cherry-pick"},
		{"REVERT_HEAD", "revert"},
	} {
		if _, err := os.Stat(filepath.Join(w.gitDir, busy.marker)); err == nil {
			return h, hint.With(fmt.Errorf("cannot commit: git %s is in progress in %s", busy.verb, w.git.root), "finish it, or run `git %s --abort`", busy.verb)
		}
	}
	if _, err := os.Stat(filepath.Join(w.gitDir, "BISECT_LOG")); err == nil {
		return h, hint.With(fmt.Errorf("cannot commit: git bisect is in progress in %s", w.git.root), "run `git bisect reset`")
	}
	if h.branch, err = w.git.currentBranch(ctx); err != nil {
		return h, err
	}
	if h.commit, err = w.git.resolve(ctx, h.ref()); err != nil {
		return h, err
	}
	if h.author, err = w.git.signature(ctx, "AUTHOR"); err != nil {
		return h, err
	}
	if h.committer, err = w.git.signature(ctx, "COMMITTER"); err != nil {
		return h, err
	}
	return h, w.awaitIndex(ctx)
}

// resolve returns the commit that ref names, or "" if there is no such ref.
func (g database) resolve(ctx context.Context, ref string) (string, error) {
	return g.ask(ctx, "rev-parse", "--quiet", "--verify", ref)
}

// moveRef points ref at the commit to if it is still at from. "" stands for no ref.
func (g database) moveRef(ctx context.Context, ref, from, to, reason string) error {
	args := []string{ref, to, from}
	if to == "" {
		args = []string{"-d", ref, from}
	}
	_, err := g.run(ctx, append([]string{"update-ref", "-m", "kubectl pools: " + reason}, args...)...)
	return err
}

// signature asks git who the AUTHOR or COMMITTER is. git gives up guessing on a host with no domain
// or an account with no full name, as in most containers, so it is then offered the login name.
// It still refuses under user.useConfigOnly.
func (g database) signature(ctx context.Context, role string) (sig object.Signature, err error) {
	login, host := whoAmI()
	guesses := []string{"EMAIL=" + login + "@" + host, "GIT_" + role + "_NAME=" + login}
	for n := range len(guesses) + 1 {
		var ident string
		if ident, err = (command{dir: g.root, env: guesses[:n]}).run(ctx, "var", "GIT_"+role+"_IDENT"); err == nil {
			sig.Decode([]byte(ident))
			return sig, nil
		}
	}
	return sig, hint.With(fmt.Errorf("cannot commit: %w", err), "set user.name and user.email with `git config`")
}

func whoAmI() (login, host string) {
	login, host = "unknown", "localhost"
	if u, err := user.Current(); err == nil {
		login = u.Username
	}
	if name, err := os.Hostname(); err == nil {
		host = name
	}
	return login, host
}

// Person returns who the author of a commit would be, as "Name <email>". Outside a repository, dir may be any directory.
func Person(ctx context.Context, dir string) string {
	author, err := database{root: dir}.signature(ctx, "AUTHOR")
	if err != nil {
		login, host := whoAmI()
		return login + "@" + host
	}
	return author.String()
}
