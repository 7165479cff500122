package converge

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func (s Scale) prepare(_ context.Context, w *Workspace, job *jobState) error {
	return s.resize(w, job, false)
}

// choose resizes the pools with autoscaling, whose counts are known only after a look at the cluster.
func (s Scale) choose(_ context.Context, w *Workspace, job *jobState, _ *View) error {
	return s.resize(w, job, true)
}

func (s Scale) resize(w *Workspace, job *jobState, autoscaled bool) error {
	for _, resize := range s.Resizes {
		pool, err := w.activePool(resize.Pool)
		if err != nil {
			return err
		}
		if (pool.Autoscaling != nil) != autoscaled {
			continue
		}
		if pool.IsListed() {
			return fmt.Errorf("pool %s lists its machines, and has no count\nhint: add a machine to the list or take one off, and run kubectl pools apply", pool.Name)
		}
		from, count := pool.Count, resize.Count
		if resize.Relative {
			count += from
		}
		if earlier := w.Operation.Pools[pool.Name]; w.resumes(job, pool.Name) && (from == earlier.Count || from == earlier.From) {
			from, count = earlier.From, earlier.Count
		}
		if count < 0 {
			return fmt.Errorf("pool %s has a count of %d, so %+d would make it negative\nhint: nothing was changed; the lowest is %[1]s=0", pool.Name, from, resize.Count)
		}
		if err := w.setCount(pool.Name, count); err != nil {
			return err
		}
		job.scope = plan.Scope{Pools: append(job.scope.Pools, pool.Name), MembershipOnly: true}
		w.editOperation(pool.Name, func(o *api.PoolOperation) {
			if o.Count != count {
				o.Remove = nil
			}
			if len(o.Replace) > 0 {
				w.Report.Warn("this calls off the unfinished replacement in pool " + pool.Name)
			}
			o.From, o.Count, o.Replace = from, count, nil
		})
		job.resized = append(job.resized, fmt.Sprintf("%s %d -> %d", pool.Name, from, count))
		job.subject = "scale " + strings.Join(job.resized, ", ")
	}
	return nil
}

// Edit writes the changes that a request makes to cluster.yaml, and does nothing else. It returns what they are.
func (w *Workspace) Edit(ctx context.Context, s Scale) (string, error) {
	for _, resize := range s.Resizes {
		if pool := w.Cluster().Pool(resize.Pool); pool != nil && pool.Autoscaling != nil {
			return "", fmt.Errorf("pool %s has autoscaling, so cluster.yaml does not hold its size\nhint: change its min and max instead", pool.Name)
		}
	}
	job := jobOf(s)
	if err := s.prepare(ctx, w, &job); err != nil {
		return "", err
	}
	return job.subject, atomicfile.Write(filepath.Join(w.Dir, config.FileName), w.File.Source, atomicfile.Usual)
}

func (w *Workspace) setCount(pool string, count int) error {
	if settings := w.Cluster().Pool(pool); settings.IsListed() {
		return nil
	} else if settings.Autoscaling != nil {
		// The operation holds its count.
		return checkRange(settings, count)
	}
	edited, err := w.File.SetCount(pool, count)
	if err != nil {
		return fmt.Errorf("pool %s cannot have a count of %d: %w\nnothing was changed", pool, count, err)
	}
	w.use(edited)
	return nil
}

func (w *Workspace) editOperation(pool string, edit func(*api.PoolOperation)) {
	operation, found := w.Operation.Pools[pool]
	if wanted := w.Cluster().Pool(pool); !found && wanted != nil {
		operation.From, operation.Count = wanted.Count, wanted.Count
	}
	edit(&operation)
	pools := map[string]api.PoolOperation{}
	maps.Copy(pools, w.Operation.Pools)
	pools[pool] = operation
	w.Operation.Pools = pools
}
