package converge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// prepare makes the cluster.yaml and patch files of a revision what is wanted.
func (r Rollback) prepare(ctx context.Context, w *Workspace, job *jobState) error {
	if w.Repo == nil {
		return repo.ErrNoRepository
	}
	if w.resumesRollback(ctx, job) {
		// The files are back already, and HEAD~1 would now mean another commit.
		job.subject = "finish rollback"
		return nil
	}
	hash, err := w.Repo.Abbreviate(ctx, r.Revision)
	if err != nil {
		return err
	}
	file, files, err := parseAt(ctx, w.Repo, hash)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("revision %s has no %s for this cluster\nhint: take one from kubectl pools history", hash, config.FileName)
	} else if err != nil {
		return err
	}
	for name, text := range files {
		if w.wouldLose(ctx, name, text) {
			return fmt.Errorf("%s has edits that are not committed, which a rollback would lose\nhint: commit or discard them first", name)
		}
	}
	w.restored, job.subject = files, "roll back to "+hash
	w.use(file)
	return nil
}

// resumesRollback reports whether the last run was this rollback, did not end well, and left the files as they still are.
func (w *Workspace) resumesRollback(ctx context.Context, job *jobState) bool {
	last := w.lastRun.Trailers
	if last[trailerCommand] != job.Line || last[trailerResult] == string(api.Converged) || w.Cluster() == nil {
		return false
	}
	// A result may have been put on top of what others pushed meanwhile.
	intents, err := w.Repo.ClusterLog(ctx, w.Cluster().Name, func(c repo.Commit) bool { return c.Trailers[trailerIntent] != "" }, 1)
	if err != nil || len(intents) == 0 {
		return false
	}
	_, files, err := parseAt(ctx, w.Repo, intents[0].Hash)
	for name, text := range files {
		if working, _ := os.ReadFile(filepath.Join(w.Dir, name)); !sameText(working, text) {
			return false
		}
	}
	return err == nil
}

func sameText(a, b []byte) bool {
	lf := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }
	return bytes.Equal(lf(a), lf(b))
}

func (w *Workspace) wouldLose(ctx context.Context, name string, replacement []byte) bool {
	working, err := os.ReadFile(filepath.Join(w.Dir, name))
	if err != nil {
		return false
	}
	committed, _ := w.Repo.ReadAt(ctx, "HEAD", name)
	return !sameText(working, committed) && !sameText(working, replacement)
}
