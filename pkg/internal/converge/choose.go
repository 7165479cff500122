package converge

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// choose turns the names into UUIDs, which a repeated run cannot mistake.
func (remove Remove) choose(_ context.Context, w *Workspace, job *jobState, v *View) error {
	for _, name := range remove.Nodes {
		if err := remove.chooseNode(w, job, name, v); err != nil {
			return err
		}
	}
	job.subject, job.scope.MembershipOnly = "remove "+plan.Shorten(remove.Nodes), true
	return nil
}

func (r Replace) choose(_ context.Context, w *Workspace, job *jobState, v *View) error {
	for _, name := range r.Names {
		if err := r.chooseNodes(w, job, name, v); err != nil {
			return err
		}
	}
	job.subject, job.scope.MembershipOnly = "replace "+plan.Shorten(r.Names), true
	return nil
}

// occupied returns the nodes that have or had a machine, by name, and the membership that they are from.
func (w *Workspace) occupied(v *View) (map[string]plan.DesiredNode, plan.Membership) {
	w.settleCounts(v)
	membership := plan.NewMembership(&plan.Input{Cluster: w.Cluster(), Observed: &v.Observed, Snapshot: w.Snapshot, Operation: w.Operation})
	nodes := map[string]plan.DesiredNode{}
	for _, pool := range membership {
		for _, node := range slices.Concat(pool.Members, pool.Leaving) {
			if node.Machine != nil || node.UUID != "" {
				nodes[node.Name] = node
			}
		}
	}
	return nodes, membership
}

func named(name string) func(api.Target) bool {
	return func(t api.Target) bool { return t.Name == name }
}

func (remove Remove) chooseNode(w *Workspace, job *jobState, name string, v *View) error {
	w.settleCounts(v)
	job.scope.Nodes = append(job.scope.Nodes, name)
	for pool, earlier := range w.Operation.Pools {
		i, wanted := slices.IndexFunc(earlier.Remove, named(name)), w.Cluster().Pool(pool)
		if i >= 0 && wanted != nil && (wanted.Count == earlier.Count || w.resumes(job, pool) && wanted.Count == earlier.From) {
			// The count has been lowered for it already.
			earlier.Remove[i].Fenced = earlier.Remove[i].Fenced || remove.Fenced
			job.scope.Pools = append(job.scope.Pools, pool)
			return w.setCount(pool, earlier.Count)
		}
	}
	nodes, membership := w.occupied(v)
	node, found := nodes[name]
	if pool := w.Cluster().Pool(name); !found && pool != nil && !pool.IsListed() {
		return fmt.Errorf("unknown node %q, which is a pool\nhint: name its nodes, or empty it with kubectl pools scale %[1]s=0", name)
	} else if !found {
		return Unknown("node", name, slices.Sorted(maps.Keys(nodes)))
	}
	pool := node.Pool
	job.scope.Pools = append(job.scope.Pools, pool.Name)
	count := pool.Count
	r := membership[slices.IndexFunc(membership, func(r plan.PoolMembership) bool { return r.Pool.Name == pool.Name })]
	if !r.Dropped {
		if _, err := w.activePool(pool.Name); err != nil {
			return err
		}
		if node.Listed != nil {
			return fmt.Errorf("%s is listed under the machines of pool %s\nhint: nothing was changed; take it off that list, and run this command again or kubectl pools apply", name, pool.Name)
		}
		if node.Surge {
			return fmt.Errorf("%s stands in for a replacement that is unfinished\nhint: nothing was changed; kubectl pools apply finishes that, and kubectl pools scale %s=%d calls it off", name, pool.Name, count)
		}
		// One that is surplus anyway lowers nothing.
		if slices.ContainsFunc(r.Members, func(s plan.DesiredNode) bool { return s.Name == name }) {
			count--
		}
		if err := w.setCount(pool.Name, count); err != nil {
			return err
		}
	}
	w.editOperation(pool.Name, func(o *api.PoolOperation) {
		if _, resumed := w.Operation.Pools[pool.Name]; !resumed || o.Count != pool.Count {
			o.From, o.Remove = pool.Count, nil
		}
		o.Count, o.Remove = count, append(o.Remove, api.Target{Name: name, UUID: node.UUID, Fenced: remove.Fenced})
	})
	return nil
}

func (Replace) chooseNodes(w *Workspace, job *jobState, name string, v *View) error {
	nodes, membership := w.occupied(v)
	// A node whose machine was never made is built, as the hint after a failed join says.
	for _, node := range membership.Members() {
		if _, found := nodes[node.Name]; !found {
			nodes[node.Name] = node
		}
	}
	pool, wholePool := name, true
	if node, found := nodes[name]; found {
		pool, wholePool = node.Pool.Name, false
	} else if w.Cluster().Pool(name) == nil {
		return Unknown("pool or node", name, append(w.poolNames(), slices.Sorted(maps.Keys(nodes))...))
	}
	if _, err := w.activePool(pool); err != nil {
		return err
	}
	job.scope.Pools = append(job.scope.Pools, pool)
	for _, node := range membership.Members() {
		if node.Name == name || wholePool && node.Pool.Name == pool {
			job.scope.Nodes = append(job.scope.Nodes, node.Name)
		}
	}
	if w.resumes(job, pool) && len(w.Operation.Pools[pool].Replace) > 0 && (wholePool || !w.failedToJoin(nodes[name], v)) {
		return nil
	}
	if !wholePool && !slices.ContainsFunc(membership.Members(), func(s plan.DesiredNode) bool { return s.Name == name && !s.Surge }) {
		return fmt.Errorf("%s is due to be removed, so it would not be rebuilt\nhint: nothing was changed; raise the count of pool %s to keep it, or run kubectl pools apply to let it go", name, pool)
	}
	w.editOperation(pool, func(o *api.PoolOperation) {
		for _, node := range membership.Members() {
			switch {
			case node.Machine == nil:
			case wholePool && node.Pool.Name == pool && !node.Surge && !slices.ContainsFunc(o.Replace, named(node.Name)), node.Name == name:
				target := api.Target{Name: node.Name, UUID: node.UUID}
				if node.Listed != nil {
					target.Registered = v.Kubernetes.Nodes[node.Name].Created.UTC()
				}
				o.Replace = append(slices.DeleteFunc(o.Replace, named(node.Name)), target)
			}
		}
	})
	return nil
}

// failedToJoin tells a machine that a run has given up waiting for from one that a killed run was still making.
func (w *Workspace) failedToJoin(node plan.DesiredNode, v *View) bool {
	return node.Machine != nil && node.Machine.Unfinished && !v.Kubernetes.Nodes[node.Name].Ready &&
		w.lastRun.Trailers[trailerResult] == string(api.Failed)
}
