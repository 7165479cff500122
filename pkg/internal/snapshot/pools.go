package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

// runsSearched limits the search of the history for a pool that has left cluster.yaml.
const runsSearched = 50

func recordOf(pool *api.Pool) api.SnapshotPool {
	return api.SnapshotPool{NodePrefix: pool.NodePrefix, Protect: pool.Protect, LocalData: pool.LocalData, Drain: pool.Drain, RollingUpdate: pool.RollingUpdate}
}

// poolRecords returns what the snapshot keeps of each pool.
func poolRecords(d load.Directory, p *plan.Plan, machines []cluster.Machine) map[string]api.SnapshotPool {
	records := map[string]api.SnapshotPool{}
	for _, m := range machines {
		if last, recorded := d.Snapshot.Pools[m.Mark.Pool]; recorded {
			records[m.Mark.Pool] = last
		}
	}
	for _, pool := range d.Cluster.Pools() {
		if pool.External {
			continue
		}
		record := recordOf(pool)
		record.Protect = p.Input.IsProtected(pool.Name) && !p.Input.EndsProtection(pool)
		record.Digests = inEffect(p.Input.Snapshot.Pools[pool.Name].Digests, poolDigests(d, pool), p.UpToDate[pool.Name])
		records[pool.Name] = record
	}
	return records
}

// WithHistory returns the snapshot with its records completed from the cluster.yaml of earlier runs. It may be lost,
// reverted, older than a killed run, or from a release that kept no such records.
func WithHistory(ctx context.Context, d load.Directory, machines []cluster.Machine) (api.Snapshot, error) {
	s := d.Snapshot
	if d.Repo == nil {
		return s, nil
	}
	s.Pools = map[string]api.SnapshotPool{}
	maps.Copy(s.Pools, d.Snapshot.Pools)
	isUnknown := func(m cluster.Machine) bool {
		_, known := s.Pools[m.Mark.Pool]
		return !known && d.Cluster.Pool(m.Mark.Pool) == nil
	}
	seen := 0
	_, err := store.FindRun(ctx, d.Repo, d.Cluster.Name, func(run cluster.Run) bool {
		if !run.Converges() {
			return false
		}
		seen++
		// What is the same as now has nothing to add, and what does not parse has nothing that can be trusted.
		if text, _ := d.Repo.ReadAt(ctx, run.Revision, config.FileName); len(d.Snapshot.Pools) == 0 || !bytes.Equal(text, d.File.Source) {
			if file, _, err := store.ParseAt(ctx, d.Repo, run.Revision); err == nil {
				poolsFromRun(d, file.Cluster, &s, seen == 1)
			}
		}
		return seen == runsSearched || !slices.ContainsFunc(machines, isUnknown)
	})
	protectionFromHead(ctx, d, s.Pools)
	return s, cmp.Or(err, context.Cause(ctx))
}

// protectionFromHead makes protection count from its commit on, also if no run has recorded it.
func protectionFromHead(ctx context.Context, d load.Directory, records map[string]api.SnapshotPool) {
	if text, _ := d.Repo.ReadAt(ctx, "HEAD", config.FileName); bytes.Equal(text, d.File.Source) || !bytes.Contains(text, []byte("protect")) {
		return
	}
	file, _, err := store.ParseAt(ctx, d.Repo, "HEAD")
	if err != nil {
		return
	}
	for _, pool := range poolsAsNamedNow(d, file.Cluster) {
		if record, known := records[pool.Name]; known && pool.Protect {
			record.Protect = true
			records[pool.Name] = record
		}
	}
}

func poolsFromRun(d load.Directory, c *api.Cluster, s *api.Snapshot, lastRun bool) {
	records := s.Pools
	if lastRun && s.Digests == nil {
		s.Digests = sharedDigests(c)
	}
	for _, pool := range poolsAsNamedNow(d, c) {
		earlier, known := records[pool.Name]
		record := recordOf(pool)
		switch {
		case pool.External:
		case lastRun && known:
			record.Protect, record.Digests = record.Protect || earlier.Protect, earlier.Digests
			records[pool.Name] = record
		case lastRun:
			record.Digests = poolDigests(d, pool)
			records[pool.Name] = record
		case !known && d.Cluster.Pool(pool.Name) == nil:
			records[pool.Name] = record
		}
	}
}

// poolsAsNamedNow returns those of an earlier cluster.yaml.
func poolsAsNamedNow(d load.Directory, earlier *api.Cluster) (pools []*api.Pool) {
	for _, pool := range earlier.Pools() {
		if name := cluster.PoolMarked(d.Cluster, cluster.MarkedAs(earlier.Name, pool)); name != pool.Name {
			pool = new(*pool)
			pool.Name, pool.NodePrefix = name, cmp.Or(d.Cluster.Pool(name), &api.Pool{}).NodePrefix
		}
		pools = append(pools, pool)
	}
	return pools
}
