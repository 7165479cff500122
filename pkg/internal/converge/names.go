package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// Names returns those of the pools in cluster.yaml and of the nodes in the snapshot, as far as they can be read.
// It loads nothing else, since completion runs at every Tab.
func Names(ctx context.Context, env Env) (pools, nodes []string) {
	w := &Workspace{Env: env}
	w.Repo, _ = OpenRepo(ctx, env)
	var group sync.WaitGroup
	group.Go(func() {
		if file, err := config.Load(env.Dir, w.root()); err == nil {
			w.wanted = file.Cluster
			pools = w.poolNames()
		}
	})
	var snapshot struct{ Machines []struct{ Name string } }
	if text, err := w.stateText(snapshotFile); err == nil && yaml.Unmarshal(text, &snapshot) == nil {
		for _, m := range snapshot.Machines {
			nodes = append(nodes, m.Name)
		}
	}
	group.Wait()
	return pools, nodes
}

// Unknown returns the error for a name that the cluster does not have.
func Unknown(kind, name string, known []string) error {
	if nearest := config.Nearest(name, known); nearest != "" {
		return fmt.Errorf("unknown %s %q\nhint: did you mean %s?", kind, name, nearest)
	}
	return fmt.Errorf("unknown %s %q\nhint: this cluster has %s", kind, name, cmp.Or(plan.Shorten(known), "none yet"))
}

func (w *Workspace) poolNames() []string {
	var names []string
	for _, pool := range w.Cluster().Pools() {
		names = append(names, pool.Name)
	}
	return names
}

// activePool returns a pool that a command names.
func (w *Workspace) activePool(name string) (*api.Pool, error) {
	pool := w.Cluster().Pool(name)
	if pool == nil {
		return nil, Unknown("pool", name, w.poolNames())
	}
	if pool.External {
		return nil, errors.New("the control plane is external, so it is not ours to change\nhint: nothing was changed; use the tool that made it")
	}
	if pool.Paused {
		return nil, fmt.Errorf("pool %s is paused\nhint: run kubectl pools resume %[1]s first", name)
	}
	return pool, nil
}
