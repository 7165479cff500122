package converge

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// SetPaused edits cluster.yaml and commits it. It touches no machine, so it works while the cluster is unhealthy.
func SetPaused(ctx context.Context, env Env, verb string, pools []string, paused bool, message string) error {
	command := verb + " " + strings.Join(pools, " ")
	return Locked(ctx, env, command, func(r *repo.Repo, _ Guard) error {
		w, err := load(env, r)
		if err != nil {
			return err
		}
		if len(w.Snapshot.Machines) > 0 && w.Snapshot.Cluster != w.Cluster().Name {
			return fmt.Errorf("a live cluster cannot be renamed from %s to %s\nhint: nothing was changed; change the name back", w.Snapshot.Cluster, w.Cluster().Name)
		}
		for _, pool := range pools {
			if w.Cluster().Pool(pool) == nil {
				return Unknown("pool", pool, w.poolNames())
			}
			if w.File, err = w.File.SetPaused(pool, paused); err != nil {
				return err
			}
		}
		err = env.Record(ctx, r, Commit{
			Cluster: w.Cluster().Name, Command: command, Subject: command, Message: message,
			Files: map[string][]byte{config.FileName: w.File.Source}, Include: w.inputs(),
		})
		for _, pool := range pools {
			if err == nil {
				env.Report.Result("pool/" + pool + " " + verb + "d")
			}
		}
		return err
	})
}
