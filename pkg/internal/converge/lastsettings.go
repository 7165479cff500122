package converge

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// runsSearched limits the search of the history for a pool that has left cluster.yaml.
const runsSearched = 50

func recordOf(pool *api.Pool) api.SnapshotPool {
	return api.SnapshotPool{Protect: pool.Protect, LocalData: pool.LocalData, Drain: pool.Drain, RollingUpdate: pool.RollingUpdate}
}

// poolRecords returns what the snapshot keeps of each pool.
func (w *Workspace) poolRecords(d *Draft, machines []cluster.Machine) map[string]api.SnapshotPool {
	records := map[string]api.SnapshotPool{}
	for _, m := range machines {
		if last, recorded := w.Snapshot.Pools[m.Mark.Pool]; recorded {
			records[m.Mark.Pool] = last
		}
	}
	for _, pool := range w.Cluster().Pools() {
		if pool.External {
			continue
		}
		record := recordOf(pool)
		record.Protect = d.input.IsProtected(pool.Name) && !d.input.EndsProtection(pool)
		record.Digests = inEffect(d.input.Snapshot.Pools[pool.Name].Digests, w.poolDigests(pool), d.UpToDate[pool.Name])
		records[pool.Name] = record
	}
	return records
}

// poolsFromHistory completes the snapshot's records from the cluster.yaml of earlier runs. The snapshot may be lost,
// reverted, older than a killed run, or from a release that kept no such records.
func (w *Workspace) poolsFromHistory(ctx context.Context, v *View) error {
	if w.Repo == nil {
		return nil
	}
	records, recorded := map[string]api.SnapshotPool{}, len(w.Snapshot.Pools) > 0
	maps.Copy(records, w.Snapshot.Pools)
	isUnknown := func(m cluster.Machine) bool {
		_, known := records[m.Mark.Pool]
		return !known && w.Cluster().Pool(m.Mark.Pool) == nil
	}
	seen := 0
	_, err := w.Repo.ClusterLog(ctx, w.Cluster().Name, func(c repo.Commit) bool {
		if !isRun(c) {
			return false
		}
		seen++
		revision := cmp.Or(c.Trailers[trailerRevision], c.Hash)
		// What is the same as now has nothing to add, and what does not parse has nothing that can be trusted.
		if text, _ := w.Repo.ReadAt(ctx, revision, config.FileName); !recorded || !bytes.Equal(text, w.File.Source) {
			if file, _, err := parseAt(ctx, w.Repo, revision); err == nil {
				w.poolsFromRun(file.Cluster, records, seen == 1)
			}
		}
		return seen == runsSearched || !slices.ContainsFunc(v.Machines, isUnknown)
	}, 1)
	w.protectionFromHead(ctx, records)
	w.Snapshot.Pools = records
	return cmp.Or(err, context.Cause(ctx))
}

// protectionFromHead makes protection count from its commit on, also if no run has recorded it.
func (w *Workspace) protectionFromHead(ctx context.Context, records map[string]api.SnapshotPool) {
	if text, _ := w.Repo.ReadAt(ctx, "HEAD", config.FileName); bytes.Equal(text, w.File.Source) || !bytes.Contains(text, []byte("protect")) {
		return
	}
	file, _, err := parseAt(ctx, w.Repo, "HEAD")
	if err != nil {
		return
	}
	for _, pool := range file.Cluster.Pools() {
		if record, known := records[pool.Name]; known && pool.Protect {
			record.Protect = true
			records[pool.Name] = record
		}
	}
}

func (w *Workspace) poolsFromRun(c *api.Cluster, records map[string]api.SnapshotPool, lastRun bool) {
	if lastRun && w.Snapshot.Digests == nil {
		w.Snapshot.Digests = sharedDigests(c)
	}
	for _, pool := range c.Pools() {
		earlier, known := records[pool.Name]
		record := recordOf(pool)
		switch {
		case pool.External:
		case lastRun && known:
			record.Protect, record.Digests = record.Protect || earlier.Protect, earlier.Digests
			records[pool.Name] = record
		case lastRun:
			record.Digests = w.poolDigests(pool)
			records[pool.Name] = record
		case !known && w.Cluster().Pool(pool.Name) == nil:
			records[pool.Name] = record
		}
	}
}

// checkDroppedPools refuses to guess how a pool was to be drained.
func (d *Draft) checkDroppedPools() {
	for _, r := range d.membership {
		name := r.Pool.Name
		if _, known := d.input.Snapshot.Pools[name]; known || !r.Dropped || !d.input.Covers(name) || !d.input.Bootstrapped() {
			continue
		}
		if slices.ContainsFunc(d.View.Machines, func(m cluster.Machine) bool { return m.Mark.Pool == name && m.Power == cluster.Running }) {
			d.Refusals = append(d.Refusals, fmt.Sprintf("pool %s is not in %s, and neither the snapshot nor the history tells how to drain it; "+
				"put it back with no machines, and apply that first", name, config.FileName))
		}
	}
}
