// Package repo keeps a cluster's history in git. It is the only package that imports go-git.
//
// go-git builds trees and commits. The git program does all that depends on the user's settings or
// must survive a kill: refs, the index, content filters, signing, fetching and pushing.
package repo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// ErrNoRepository means that a directory is in no git work tree.
var ErrNoRepository = errors.New("not in a git repository")

// A Repo is a cluster directory within a git work tree.
type Repo struct {
	git  database
	tree workTree

	settings      Settings
	defaultBranch string // the remote's, once Sync has asked
	lease         *Lease // while the remote's lock is held
	unmerged      []string
}

// A database is the objects and refs of a clone. Its methods leave the files and the index alone.
type database struct {
	root      string // top of the work tree, where git is run
	commonDir string // which linked work trees share
	made      madeList
}

// A workTree is the checked-out files, with their HEAD and index.
type workTree struct {
	git    database
	prefix string // the cluster directory from the top, with a final slash; "" at the top
	gitDir string // holds HEAD and the index
}

// Settings say how a [Repo] works with its remote. The zero value commits to the checked-out branch.
type Settings struct {
	// Branch holds what is wanted, so HEAD must have all its commits. The default is the remote's default branch.
	Branch string
	// StateBranch takes our commits in place of the checked-out branch.
	StateBranch string
	// Offline does without the network.
	Offline bool
	// Command is shown to those who wait for a lock.
	Command string
	// AddedSecret, if set, names a secret in clear that a file has gained.
	AddedSecret func(name string, before, after []byte) string
	// Warn, if set, is told of a problem that fails nothing.
	Warn func(text string)
}

// Configure replaces the settings. It must not be called while the Repo is in use.
func (r *Repo) Configure(s Settings) { r.settings = s }

// Open opens the repository that holds the cluster directory dir.
// If there is none, the error wraps [ErrNoRepository].
func Open(ctx context.Context, dir string) (*Repo, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the cluster directory: %w", err)
	}
	out, err := command{dir: dir, env: []string{"LC_ALL=C"}}.run(ctx,
		"rev-parse", "--show-toplevel", "--show-prefix", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
	// git exits alike for a repository that it distrusts, in which Init must not start another.
	if gitSaid(err, "not a git repository (or any") {
		return nil, hint.With(fmt.Errorf("%s is %w", dir, ErrNoRepository), "run `git init` there, or clone the cluster's repository")
	}
	if gitSaid(err, "unknown repository extension") {
		return nil, hint.With(fmt.Errorf("open the repository of %s: %w", dir, err), "a newer git made it (reftable needs 2.45); upgrade git, or clone it again with this one")
	}
	if err != nil {
		return nil, fmt.Errorf("open the repository of %s: %w", dir, err)
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 5 {
		return nil, hint.With(fmt.Errorf("open the repository of %q: its path has a line break", dir), "rename the directory")
	}
	if lines[4] == "sha256" {
		return nil, hint.With(fmt.Errorf("open the repository of %s: SHA-256 repositories are not supported", dir), "keep the cluster in one made with `git init --object-format=sha1`")
	}
	git := database{root: filepath.Clean(lines[0]), commonDir: filepath.Clean(lines[3])}
	if !filepath.IsAbs(git.commonDir) {
		git.commonDir = filepath.Join(dir, git.commonDir)
	}
	git.made = madeList{filepath.Join(git.commonDir, "pools", "unpushed")}
	return &Repo{git: git, tree: workTree{git: git, prefix: lines[1], gitDir: filepath.Clean(lines[2])}}, nil
}

// Init is [Open], after making dir and, if it is in no repository, a repository on the branch main.
func Init(ctx context.Context, dir string) (*Repo, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("make the cluster directory: %w", err)
	}
	if r, err := Open(ctx, dir); !errors.Is(err, ErrNoRepository) {
		return r, err
	}
	if _, err := (command{dir: dir}).run(ctx, "init", "--quiet", "--initial-branch=main", "--object-format=sha1"); err != nil {
		return nil, err
	}
	return Open(ctx, dir)
}

// Root returns the top of the work tree.
func (r *Repo) Root() string { return r.git.root }

// BackupDir returns a folder that all work trees of a clone share, and that no commit, push or git clean reaches.
func (r *Repo) BackupDir() string { return filepath.Join(r.git.commonDir, "pools", "backups") }

// ownPaths are the files and folders that every cluster directory has. It may hold others' too.
func (w workTree) ownPaths() []string {
	return []string{w.prefix + "cluster.yaml", w.prefix + ".sops.yaml", w.prefix + "secrets/", w.prefix + stateDir}
}

// abs turns a path as git spells it into one for the operating system.
func (w workTree) abs(path string) string {
	return filepath.Join(w.git.root, filepath.FromSlash(path))
}

// objects opens the object database. It notices no new packs, so it is not to be kept across a fetch.
func (g database) objects() *filesystem.Storage {
	return filesystem.NewStorageWithOptions(osfs.New(g.commonDir), cache.NewObjectLRUDefault(), filesystem.Options{
		AlternatesFS:    osfs.New(filepath.VolumeName(g.commonDir) + string(filepath.Separator)),
		KeepDescriptors: true,
	})
}
