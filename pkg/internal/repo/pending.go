package repo

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
)

// pending is a commit that is stored but not yet on its branch. It is noted in the git directory
// from before the first file is written until the branch has moved.
//
// The order is files, index, branch. So a kill leaves only what an edit or `git add` would have left,
// and never an index that is behind HEAD, from which the user's next commit would revert ours.
type pending struct {
	Ref, Parent, Commit string // Commit is Parent if the tree does not differ
	Entries             []entry
}

func (w workTree) pendingFile() string { return filepath.Join(w.gitDir, "pools", "pending.json") }

// land writes the files, and then puts the commit on its branch.
func (w workTree) land(ctx context.Context, p pending, files []file) error {
	if len(p.Entries) == 0 && p.Commit == p.Parent {
		return nil
	}
	note, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(w.pendingFile(), note, atomicfile.Usual); err != nil {
		return err
	}
	if err := w.putAll(files); err != nil {
		return err
	}
	if err := w.stage(ctx, p.Entries); err != nil {
		return err
	}
	if p.Commit != p.Parent {
		if err := w.git.moveRef(ctx, p.Ref, p.Parent, p.Commit, "commit"); err != nil {
			return err
		}
	}
	w.forgetPending()
	return nil
}

// forgetPending may fail harmlessly: finishPending acts on no note that has gone stale.
func (w workTree) forgetPending() { _ = os.Remove(w.pendingFile()) }

// finishPending lands the commit of a killed run if the branch has not moved and all of its files are
// in place. Otherwise the work tree is left to speak for itself, since someone may have edited it.
// It returns the branch's commit.
func (w workTree) finishPending(ctx context.Context, h head) (string, error) {
	note, err := os.ReadFile(w.pendingFile())
	if errors.Is(err, fs.ErrNotExist) {
		return h.commit, nil
	}
	if err != nil {
		return "", err
	}
	var p pending
	complete := json.Unmarshal(note, &p) == nil && p.Ref == h.ref() && p.Parent == h.commit
	for _, e := range p.Entries {
		atomicfile.Sweep(w.abs(e.Path))
		complete = complete && w.inPlace(ctx, e)
	}
	if complete {
		// A commit that `git gc` has pruned in the meantime is not found.
		found, _ := w.git.resolve(ctx, p.Commit+"^{commit}")
		complete = found != ""
	}
	if !complete {
		w.forgetPending()
		return h.commit, nil
	}
	return p.Commit, w.land(ctx, p, nil)
}

func (w workTree) inPlace(ctx context.Context, e entry) bool {
	if e.Mode == filemode.Empty {
		_, err := os.Lstat(w.abs(e.Path))
		return errors.Is(err, fs.ErrNotExist)
	}
	if e.Mode == filemode.Symlink {
		target, _ := os.Readlink(w.abs(e.Path))
		return plumbing.ComputeHash(plumbing.BlobObject, []byte(filepath.ToSlash(target))).String() == e.Blob
	}
	blob, err := w.git.run(ctx, "hash-object", "--", e.Path)
	return err == nil && blob == e.Blob
}
