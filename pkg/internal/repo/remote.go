package repo

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const branches = "refs/heads/"

// remoteSetting matches the keys that make a remote, as they do for `git remote`.
var remoteSetting = regexp.MustCompile(`^remote\.(.+)\.[^.]+$`)

// An upstream is a branch of the remote.
type upstream struct {
	remote, branch string
	untracked      bool // the checked-out branch has no upstream in git's config yet
}

func (u upstream) String() string            { return u.remote + "/" + u.branch }
func (u upstream) ref() string               { return branches + u.branch }
func (u upstream) tracking() string          { return "refs/remotes/" + u.String() }
func (u upstream) on(branch string) upstream { return upstream{remote: u.remote, branch: branch} }

// upstream picks the branch's remote, else origin, else the only one. It is nil if there is none.
// For a detached HEAD, whose branch is "", it names the branch that holds what is wanted.
func (r *Repo) upstream(ctx context.Context, branch string) (*upstream, error) {
	out, err := r.git.run(ctx, "config", "--list", "-z")
	if err != nil {
		return nil, err
	}
	var remotes []string
	config := map[string]string{}
	for setting := range strings.SplitSeq(out, "\x00") {
		key, value, _ := strings.Cut(setting, "\n")
		config[key] = value
		if match := remoteSetting.FindStringSubmatch(key); match != nil {
			remotes = append(remotes, match[1])
		}
	}
	remotes = slices.Compact(slices.Sorted(slices.Values(remotes)))
	if len(remotes) == 0 {
		return nil, nil
	}

	own := config["branch."+branch+".remote"]
	up := &upstream{branch: cmp.Or(branch, r.wantedBranch()), untracked: branch != "" && own == ""}
	switch {
	case slices.Contains(remotes, own):
		up.remote = own
		// As for git, a topic branch that was started from origin/main is not thereby pushed to main.
		if mode := config["push.default"]; mode == "upstream" || mode == "tracking" {
			up.branch = cmp.Or(strings.TrimPrefix(config["branch."+branch+".merge"], branches), branch)
		}
	case slices.Contains(remotes, "origin"):
		up.remote = "origin"
	case len(remotes) == 1:
		up.remote = remotes[0]
	default:
		return nil, hint.With(fmt.Errorf("choose a remote: %s follows none of %s", cmp.Or(branch, "HEAD"), strings.Join(remotes, ", ")), "run `git push --set-upstream REMOTE %s`, or name one of them origin", cmp.Or(branch, "BRANCH"))
	}
	return up, nil
}

// currentUpstream is the upstream of whatever is checked out.
func (r *Repo) currentUpstream(ctx context.Context) (*upstream, error) {
	branch, err := r.git.currentBranch(ctx)
	if err != nil {
		return nil, err
	}
	return r.upstream(ctx, branch)
}

// wantedBranch is git.branch, or else the remote's default branch once Sync has learnt it.
func (r *Repo) wantedBranch() string { return cmp.Or(r.settings.Branch, r.defaultBranch) }

// keepReflog is how a force-push is known, later, for what it was.
const keepReflog = "core.logAllRefUpdates=true"

// A link is a way to talk to a remote.
type link struct {
	command
	remote string
}

func (g database) link(remote string) link {
	return link{command{dir: g.root, mayPrompt: true, config: []string{"advice.pushUpdateRejected=false", keepReflog}}, remote}
}

// silent returns a link that fails where l would ask for a password.
func (l link) silent() link {
	l.mayPrompt = false
	return l
}

// list returns the hashes of the remote's refs that match, and for a symbolic ref its target.
func (l link) list(ctx context.Context, patterns ...string) (map[string]string, error) {
	out, err := l.run(ctx, append([]string{"ls-remote", "--symref", "--", l.remote}, patterns...)...)
	if err != nil {
		return nil, l.unreachable(ctx, err)
	}
	refs := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		if value, ref, _ := strings.Cut(line, "\t"); refs[ref] == "" {
			refs[ref] = strings.TrimPrefix(value, "ref: ")
		}
	}
	return refs, nil
}

func (l link) fetch(ctx context.Context, refspec string, flags ...string) error {
	args := slices.Concat([]string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"}, flags, []string{"--", l.remote, refspec})
	if _, err := l.run(ctx, args...); err != nil {
		return l.unreachable(ctx, err)
	}
	return nil
}

func (l link) push(ctx context.Context, refspec string, flags ...string) error {
	// Unlike LC_ALL, this leaves the encoding of hooks and prompts alone.
	l.env = []string{"LANGUAGE=C"}
	_, err := l.run(ctx, slices.Concat([]string{"push", "--quiet", "--no-follow-tags"}, flags, []string{"--", l.remote, refspec})...)
	return err
}

func (l link) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return hint.With(fmt.Errorf("reach the remote %s: %w", l.remote, err), "check the connection and your access with `git fetch %s`, or go on without the remote and its lock with --offline", l.remote)
}

// fetch updates a branch's tracking ref and returns its commit, or "" if the remote has no such branch.
func (g database) fetch(ctx context.Context, l link, up upstream) (string, error) {
	// Asking first tells a missing branch from a failure, and is usually the only connection.
	refs, err := l.list(ctx, up.ref())
	if err != nil {
		return "", err
	}
	return g.track(ctx, l, up, refs[up.ref()])
}

// track is fetch for a branch that the remote has just listed at theirs.
func (g database) track(ctx context.Context, l link, up upstream, theirs string) (string, error) {
	known, err := g.resolve(ctx, up.tracking())
	if err != nil || known == theirs {
		return known, err
	}
	if theirs == "" {
		return "", g.moveRef(ctx, up.tracking(), known, "", "gone from the remote")
	}
	if err := l.fetch(ctx, "+"+up.ref()+":"+up.tracking()); err != nil {
		return "", err
	}
	return g.resolve(ctx, up.tracking())
}

// compare reports whether each of two commits has history that the other lacks. "" has none.
func (g database) compare(ctx context.Context, ours, theirs string) (ahead, behind bool, err error) {
	if ours == theirs || ours == "" || theirs == "" {
		return ours != theirs && theirs == "", ours != theirs && ours == "", nil
	}
	base, err := g.ask(ctx, "merge-base", ours, theirs)
	return base != ours, base != theirs, err
}

// relate is compare with a branch of the remote. It deepens a shallow clone that was cut off above their common history.
func (g database) relate(ctx context.Context, up upstream, ours, theirs string) (ahead, behind bool, err error) {
	if ahead, behind, err = g.compare(ctx, ours, theirs); err != nil || !ahead || !behind {
		return ahead, behind, err
	}
	if base, err := g.ask(ctx, "merge-base", ours, theirs); err != nil || base != "" {
		return true, true, err
	}
	if shallow, err := g.run(ctx, "rev-parse", "--is-shallow-repository"); err != nil || shallow != "true" {
		return true, true, err
	}
	if err := g.link(up.remote).fetch(ctx, up.ref(), "--unshallow", "--refmap="); err != nil {
		return false, false, err
	}
	return g.compare(ctx, ours, theirs)
}

// Deepen fetches more of a shallow clone's history, until it has a commit of the cluster that is wanted.
func (r *Repo) Deepen(ctx context.Context, cluster string, wanted func(Commit) bool) error {
	for depth := 16; ; depth *= 8 {
		if shallow, err := r.git.run(ctx, "rev-parse", "--is-shallow-repository"); err != nil || shallow != "true" || r.settings.Offline {
			return err
		}
		if found, err := r.ClusterLog(ctx, cluster, wanted, 1); err != nil || len(found) > 0 || depth > maxDeepening {
			return err
		}
		h, err := r.tree.head(ctx)
		if err != nil {
			return err
		}
		up, err := r.upstream(ctx, h.branch)
		if err != nil || up == nil {
			return err
		}
		if err := r.git.link(up.remote).fetch(ctx, up.on(cmp.Or(r.wantedBranch(), up.branch)).ref(), "--deepen="+strconv.Itoa(depth), "--refmap="); err != nil {
			return err
		}
	}
}

// maxDeepening ends the search where the remote is shallow itself.
const maxDeepening = 1 << 16
