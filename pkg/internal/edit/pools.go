package edit

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

// Pause edits cluster.yaml and commits it. It touches no machine, so it works while the cluster is unhealthy.
func Pause(ctx context.Context, s store.Store, verb string, pools []string, paused bool, message string) error {
	command := verb + " " + strings.Join(pools, " ")
	lock, err := s.Lock(ctx, command)
	if err != nil {
		return err
	}
	defer lock.Release(ctx)
	d, err := load.WorkTree(ctx, s, lock.Repo, plan.Command{})
	if err != nil {
		return err
	}
	if len(d.Snapshot.Machines) > 0 && d.Snapshot.Cluster != d.Cluster.Name {
		return hint.With(fmt.Errorf("a live cluster cannot be renamed from %s to %s", d.Snapshot.Cluster, d.Cluster.Name), "nothing was changed; change the name back")
	}
	if err := checkCommit(ctx, d); err != nil {
		return err
	}
	file := d.File
	for _, pool := range pools {
		if d.Cluster.Pool(pool) == nil {
			return plan.Unknown("pool", pool, plan.PoolNames(d.Cluster))
		}
		file, err = file.SetPaused(pool, paused)
		if err != nil {
			return err
		}
	}
	err = s.Record(ctx, lock.Repo, store.Commit{
		Cluster: d.Cluster.Name, Command: command, Subject: command, Message: message,
		Files: map[string][]byte{config.FileName: file.Source}, Include: d.Inputs(),
	})
	if err != nil {
		return err
	}
	for _, pool := range pools {
		s.Report.Result("pool/" + pool + " " + verb + "d")
	}
	return nil
}

// Scale writes the counts into cluster.yaml, and does nothing else. It returns what has changed.
func Scale(d load.Directory, request plan.Scale) (string, error) {
	for _, resize := range request.Resizes {
		if pool := d.Cluster.Pool(resize.Pool); pool != nil && pool.Autoscaling != nil {
			return "", hint.With(fmt.Errorf("pool %s has autoscaling, so cluster.yaml does not hold its size", pool.Name), "change its min and max instead")
		}
	}
	in, err := plan.Begin(d.Input(plan.Command{Request: request}))
	if err != nil {
		return "", err
	}
	for _, warning := range in.Warnings {
		d.Report.Warn(warning)
	}
	return in.Subject, atomicfile.Write(filepath.Join(d.Dir, config.FileName), in.File.Source, atomicfile.Usual)
}

// checkCommit does for a command with no plan what a plan does about the files that it commits.
func checkCommit(ctx context.Context, d load.Directory) error {
	warnings, refusals := d.Leaks(ctx)
	if len(refusals) > 0 {
		return &plan.RefusedError{Refusals: refusals}
	}
	additions, err := d.Additions(ctx)
	for _, warning := range slices.Concat(warnings, additions) {
		d.Report.Warn(warning)
	}
	return err
}
