package converge

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// isRun reports whether a commit is an intent or a result, each of which writes or deletes the operation.
func isRun(c repo.Commit) bool { return c.Trailers[trailerResult]+c.Trailers[trailerIntent] != "" }

// syncRepo also gets a shallow clone the last run's commit, which tells what a revert has brought back or taken away.
func syncRepo(ctx context.Context, r *repo.Repo, dir, cluster string) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, filepath.Dir(snapshotFile))); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return r.Deepen(ctx, cluster, isRun)
}

// dropStaleOperation takes the operation from the last run's commit, since a revert, a merge or a checkout can bring
// back the file of a run that has long ended. Without that commit, the file must at least fit the snapshot.
func (w *Workspace) dropStaleOperation(ctx context.Context) error {
	left, known, err := w.operationOfLastRun(ctx)
	if err != nil {
		return err
	}
	if !known && (w.Operation.Snapshot == "" || w.Snapshot.Format == 0 || w.Operation.Snapshot == machinesDigest(w.Snapshot)) {
		return nil
	}
	w.Operation, w.staleOperation = left, !reflect.DeepEqual(w.Operation, left)
	return nil
}

func (w *Workspace) operationOfLastRun(ctx context.Context) (left api.Operation, known bool, _ error) {
	if w.Repo == nil {
		return left, false, nil
	}
	stated, _ := config.Name(w.Dir) // a broken file is reported when it is loaded
	runs, err := w.Repo.ClusterLog(ctx, cmp.Or(w.Home.Name, w.Snapshot.Cluster, stated), isRun, 1)
	if err != nil || len(runs) == 0 {
		return left, false, err
	}
	w.lastRun = runs[0]
	text, err := w.Repo.ReadAt(ctx, w.lastRun.Hash, operationFile)
	if err == nil {
		return left, true, decodeState(text, &left)
	}
	if errors.Is(err, fs.ErrNotExist) {
		_, err = w.Repo.ReadAt(ctx, w.lastRun.Hash, snapshotFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return left, false, nil // the cluster's directory has been moved since
	}
	return left, true, err
}

func machinesDigest(s api.Snapshot) string {
	var uuids []string
	for _, m := range s.Machines {
		uuids = append(uuids, m.UUID)
	}
	return shortDigest([]byte(strings.Join(uuids, " ")))
}

// migrateOperation narrows what older files say of the whole cluster to the pools and nodes that it was meant for.
func migrateOperation(o *api.Operation, s api.Snapshot) {
	for name, pool := range o.Pools {
		pool.Command = cmp.Or(pool.Command, o.Command)
		o.Pools[name] = pool
	}
	words := strings.Fields(o.Command)
	// A later command has overwritten the one that asked, and so its scope, unless it has the flag or never shows it.
	if o.Reboot && (slices.Contains(words, "--reboot") || o.Command == "watch" || strings.HasPrefix(o.Command, "rollback ")) {
		for _, m := range s.Machines {
			if i := slices.Index(words, "--pool"); i < 0 || slices.Contains(words[i:], m.Pool) {
				o.Reboots = append(o.Reboots, m.Name)
			}
		}
	}
	o.Reboot = false
}

// beginOperation makes the plan's operation the run's. A pool's part stays that of the command which chose its nodes.
func (r *run) beginOperation(d *Draft) {
	r.Operation = d.Operation
	r.Operation.Format, r.Operation.Command = api.Format, r.job.Line
	r.Operation.Restarts = slices.ContainsFunc(d.Steps(), func(s plan.Step) bool { return s.Work == plan.Restart || s.Configure || d.isListed(s) })
	for name, pool := range r.Operation.Pools {
		if pool.Command == "" || r.job.scope.MembershipOnly && d.input.Covers(name) {
			pool.Command = r.job.Line
			r.Operation.Pools[name] = pool
		}
	}
}

// keepOperation puts the intent back after a failure. Removals and replacements stay listed when they are done, so that
// the same command does not do them again. A node that has had its reboot must not get another for a later change.
func (r *run) keepOperation(intent api.Operation, interrupted bool) {
	r.Operation = intent
	r.Operation.Restarts = intent.Restarts && interrupted
	r.Operation.Reboots = slices.DeleteFunc(slices.Clone(intent.Reboots), func(node string) bool {
		return slices.ContainsFunc(r.outcomes, func(o outcome) bool { return o.Node == node && o.Action == api.Reboot && o.state == "" })
	})
}

// finishOperation drops what the run has done, and keeps what lay outside its scope.
func (r *run) finishOperation(d *Draft) {
	// Machines that are gone must not count as wanted again, and fenced ones must be remembered.
	r.Snapshot = r.snapshot(d, r.machines, r.bootstrapped)
	r.Operation.Restore = nil
	r.Operation.Restarts = false
	if nodes := r.job.scope.Heals; len(nodes) > 0 {
		r.Operation.Pools = withoutHealed(r.Operation.Pools, nodes)
		return
	}
	r.Operation.CreateManifests = r.Operation.CreateManifests && !d.input.Covers(api.ControlPlanePool)
	r.Operation.Pools = maps.Clone(r.Operation.Pools)
	maps.DeleteFunc(r.Operation.Pools, func(pool string, _ api.PoolOperation) bool { return d.input.Covers(pool) })
	for _, pool := range d.membership {
		if rest := pool.Operation; pool.Unreplaced && d.input.Covers(pool.Pool.Name) {
			// This command is done, and must start anew if it is repeated.
			rest.Command = "apply"
			r.Operation.Pools[pool.Pool.Name] = rest
		}
	}
	r.Operation.Reboots = slices.DeleteFunc(slices.Clone(r.Operation.Reboots), func(node string) bool {
		m := d.View.Machine(node)
		return m == nil || d.input.Covers(m.Mark.Pool) && !r.job.scope.MembershipOnly
	})
	if !r.job.scope.MembershipOnly {
		r.Operation.Manifests = r.Operation.Manifests && !d.input.Covers(api.ControlPlanePool)
		r.Operation.RemoveCoreDNS = r.Operation.RemoveCoreDNS && r.Operation.Manifests
	}
}
