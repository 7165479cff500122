package repo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// indexTimeout outlasts the `git status` of an editor or a shell prompt.
const indexTimeout = 2 * time.Second

func (w workTree) awaitIndex(ctx context.Context) error {
	lock := filepath.Join(w.gitDir, "index.lock")
	late := hint.With(fmt.Errorf("cannot commit: another git process holds %s", lock), "let it finish, or delete that file if none is running")
	return wait.Pace{First: lockPoll, Longest: lockPoll}.Poll(ctx, indexTimeout, late, func() (bool, error) {
		_, err := os.Stat(lock)
		return err != nil, nil
	})
}

// stage sets the index entries of these paths, and of no others.
func (w workTree) stage(ctx context.Context, entries []entry) error {
	var info []byte
	for _, e := range entries {
		info = fmt.Appendf(info, "%o %s\t%s\x00", uint32(e.Mode), e.Blob, e.Path)
	}
	return w.updateIndex(ctx, info)
}

// saveIndex returns a function that puts the index entries of these paths back as they are now.
func (w workTree) saveIndex(ctx context.Context, entries []entry) (restore func() error, err error) {
	if len(entries) == 0 {
		return func() error { return nil }, nil
	}
	var info []byte
	args := []string{"ls-files", "--stage", "-z", "--"}
	for _, e := range entries {
		info = fmt.Appendf(info, "0 %s\t%s\x00", plumbing.ZeroHash, e.Path)
		args = append(args, ":(literal)"+e.Path)
	}
	saved, err := w.git.run(ctx, args...)
	return func() error { return w.updateIndex(ctx, append(info, saved...)) }, err
}

func (w workTree) updateIndex(ctx context.Context, info []byte) (err error) {
	if len(info) == 0 {
		return nil
	}
	// Another git may take the lock between our look and our turn.
	for range 3 {
		if err = w.awaitIndex(ctx); err != nil {
			return err
		}
		if _, err = (command{dir: w.git.root, stdin: info}).run(ctx, "update-index", "-z", "--index-info"); err == nil {
			return nil
		}
	}
	return err
}
