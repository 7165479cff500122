package converge

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// A Request is what a command asks for beyond cluster.yaml.
type Request struct {
	// Command is the command line without what does not change its meaning. Repeating an unfinished one resumes it.
	Command string
	Message string

	Scale []Resize
	// Remove names nodes, and Replace nodes or pools.
	Remove, Replace []string
	Fenced          bool
	// Heal names unhealthy nodes to replace, if they still are.
	Heal      []health.Case
	Autoscale *Autoscale
	// Adopt names the nodes to take over, in a run that does nothing else.
	Adopt []string
	// Pools limits the run to those.
	Pools []string
	// Destroy deletes every machine.
	Destroy bool
	// Restore is the file of the backup to rebuild the control planes from.
	Restore string
	// Rollback is the revision whose cluster.yaml is wanted again.
	Rollback string
	// Expected is a saved plan, whose steps the run must have.
	Expected *api.Plan

	Reboot          bool
	DeleteLocalData bool
	Offline         bool
	// FromSnapshot plans against the snapshot, with no key and no network.
	FromSnapshot bool

	scope plan.Scope
	// settleTimeout is how long to wait for a node that a killed run was restarting. Only a run has any.
	settleTimeout time.Duration
	// subject describes the run in its commits, or is empty if the steps must.
	subject string
	resized []string
}

// A Resize is one argument of scale.
type Resize struct {
	Pool     string
	Count    int
	Relative bool
}

// resumes reports whether the request is the one that was left unfinished in a pool, whatever has run in others since.
func (w *Workspace) resumes(request *Request, pool string) bool {
	earlier, unfinished := w.Operation.Pools[pool]
	return unfinished && request.Command != "" && earlier.Command == request.Command
}

// editFile applies the part of a request that needs no look at the cluster.
func (w *Workspace) editFile(ctx context.Context, request *Request) error {
	if request.Rollback != "" {
		if err := w.rollBack(ctx, request); err != nil {
			return err
		}
	}
	if len(request.Adopt) > 0 {
		request.scope, request.subject = plan.Scope{Adopt: request.Adopt, MembershipOnly: true}, "adopt "+plan.Shorten(request.Adopt)
	}
	for _, name := range request.Pools {
		// A pool that has left the file is known by its machines.
		if !slices.ContainsFunc(w.Snapshot.Machines, func(m api.SnapshotMachine) bool { return m.Pool == name }) || w.Cluster().Pool(name) != nil {
			if _, err := w.activePool(name); err != nil {
				return err
			}
		}
		request.scope.Pools = append(request.scope.Pools, name)
	}

	return w.resize(request, false)
}

// chooseCounts resizes the pools with autoscaling, whose counts are known only after a look at the cluster.
func (w *Workspace) chooseCounts(request *Request, v *View) error {
	w.settleCounts(v)
	return w.resize(request, true)
}

func (w *Workspace) resize(request *Request, autoscaled bool) error {
	for _, resize := range request.Scale {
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
		if earlier := w.Operation.Pools[pool.Name]; w.resumes(request, pool.Name) && (from == earlier.Count || from == earlier.From) {
			from, count = earlier.From, earlier.Count
		}
		if count < 0 {
			return fmt.Errorf("pool %s has a count of %d, so %+d would make it negative\nhint: nothing was changed; the lowest is %[1]s=0", pool.Name, from, resize.Count)
		}
		if err := w.setCount(pool.Name, count); err != nil {
			return err
		}
		request.scope = plan.Scope{Pools: append(request.scope.Pools, pool.Name), MembershipOnly: true}
		w.editOperation(pool.Name, func(o *api.PoolOperation) {
			if o.Count != count {
				o.Remove = nil
			}
			if len(o.Replace) > 0 {
				w.Report.Warn("this calls off the unfinished replacement in pool " + pool.Name)
			}
			o.From, o.Count, o.Replace = from, count, nil
		})
		request.resized = append(request.resized, fmt.Sprintf("%s %d -> %d", pool.Name, from, count))
		request.subject = "scale " + strings.Join(request.resized, ", ")
	}
	return nil
}

// Edit writes the changes that a request makes to cluster.yaml, and does nothing else. It returns what they are.
func (w *Workspace) Edit(ctx context.Context, request Request) (string, error) {
	for _, resize := range request.Scale {
		if pool := w.Cluster().Pool(resize.Pool); pool != nil && pool.Autoscaling != nil {
			return "", fmt.Errorf("pool %s has autoscaling, so cluster.yaml does not hold its size\nhint: change its min and max instead", pool.Name)
		}
	}
	if err := w.editFile(ctx, &request); err != nil {
		return "", err
	}
	return request.subject, atomicfile.Write(filepath.Join(w.Dir, config.FileName), w.File.Source, atomicfile.Usual)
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
