package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// trailerRevision names the commit whose cluster.yaml a run went by, where that need not be the commit's own.
const trailerRevision = "Pools-Revision"

// A Source says which commit's cluster.yaml a run goes by, whatever the work tree holds.
type Source struct {
	// LastGood takes the last one that was found good in place of HEAD's.
	LastGood bool
	// Accepted is a commit that was valid when After was the latest run. A later run's commit takes its place.
	Accepted, After string
}

// An InvalidError is about the files of a commit, and will not go away by itself.
type InvalidError struct {
	Revision string
	Err      error
}

func (e *InvalidError) Error() string { return fmt.Sprintf("at revision %s:\n%v", e.Revision, e.Err) }

func (e *InvalidError) Unwrap() error { return e.Err }

// parseAt returns the cluster.yaml of a revision, and the content of every file that it was read from.
func parseAt(ctx context.Context, r *repo.Repo, hash string) (*config.File, map[string][]byte, error) {
	files := map[string][]byte{}
	read := func(name string) ([]byte, error) {
		text, err := r.ReadAt(ctx, hash, name)
		files[name] = text
		return text, err
	}
	source, err := read(config.FileName)
	if err != nil {
		return nil, nil, &InvalidError{hash, err}
	}
	file, err := config.Parse(source, read)
	if err != nil {
		return nil, nil, &InvalidError{hash, err}
	}
	return file, files, nil
}

// latestRun returns the newest commit that says what was in force, or the zero value.
func latestRun(ctx context.Context, r *repo.Repo, name string) (repo.Commit, error) {
	runs, err := r.ClusterLog(ctx, name, func(c repo.Commit) bool {
		verb, _, _ := strings.Cut(c.Trailers[trailerCommand], " ")
		return c.Trailers[trailerResult]+c.Trailers[trailerIntent] != "" || verb == "pause" || verb == "resume"
	}, 1)
	if err != nil || len(runs) == 0 {
		return repo.Commit{}, err
	}
	return runs[0], nil
}

// loadFrom is load for a committed cluster.yaml.
func loadFrom(ctx context.Context, env Env, r *repo.Repo, source Source) (*Workspace, error) {
	w, err := loadState(env, r)
	if err != nil {
		return nil, err
	}
	if w.latest, err = latestRun(ctx, r, env.Home.Name); err != nil {
		return nil, err
	}
	revision := "HEAD"
	if source.LastGood {
		revision = source.Accepted
		if revision == "" || source.After != w.latest.Hash {
			revision = cmp.Or(w.latest.Trailers[trailerRevision], w.latest.Hash)
		}
		if revision == "" {
			return nil, errors.New("no commit has been applied yet")
		}
	}
	if w.revision, err = r.Abbreviate(ctx, revision); err != nil {
		return nil, err
	}
	file, _, err := parseAt(ctx, r, w.revision)
	if err != nil {
		return nil, err
	}
	if file.Cluster.Name != env.Home.Name || file.Cluster.Git != env.Home.Git {
		return nil, &InvalidError{w.revision, errors.New("name or git has changed, which say where the lock and the state are\nhint: undo that, or start watch again")}
	}
	w.loaded = file.Source
	w.use(file)
	return w, nil
}

// Accepted returns the source of later runs that go by this workspace's revision for as long as it is the last good one.
func (w *Workspace) Accepted() Source {
	return Source{LastGood: true, Accepted: w.revision, After: w.latest.Hash}
}

// Revision returns the commit that a workspace was loaded from.
func (w *Workspace) Revision() string { return w.revision }
