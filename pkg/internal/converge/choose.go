package converge

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// chooseNodes turns the names of nodes to remove or replace into UUIDs, which a repeated run cannot mistake.
func (w *Workspace) chooseNodes(wish *Wish, v *View) error {
	w.settleCounts(v)
	for _, name := range wish.Remove {
		if err := w.chooseToRemove(wish, name, v); err != nil {
			return err
		}
		wish.subject, wish.scope.MembershipOnly = "remove "+plan.Shorten(wish.Remove), true
	}
	for _, name := range wish.Replace {
		if err := w.chooseToReplace(wish, name, v); err != nil {
			return err
		}
		wish.subject, wish.scope.MembershipOnly = "replace "+plan.Shorten(wish.Replace), true
	}
	return nil
}

// occupied returns the seats that hold or held a machine, by name, and the roster that they are from.
func (w *Workspace) occupied(v *View) (map[string]plan.Seat, plan.Roster) {
	w.settleCounts(v)
	roster := plan.Enrol(&plan.Input{Cluster: w.Cluster(), Observed: &v.Observed, Snapshot: w.Snapshot, Operation: w.Operation})
	seats := map[string]plan.Seat{}
	for _, pool := range roster {
		for _, seat := range slices.Concat(pool.Members, pool.Leaving) {
			if seat.Machine != nil || seat.UUID != "" {
				seats[seat.Name] = seat
			}
		}
	}
	return seats, roster
}

func named(name string) func(api.Target) bool {
	return func(t api.Target) bool { return t.Name == name }
}

func (w *Workspace) chooseToRemove(wish *Wish, name string, v *View) error {
	w.settleCounts(v)
	wish.scope.Nodes = append(wish.scope.Nodes, name)
	for pool, earlier := range w.Operation.Pools {
		i, wanted := slices.IndexFunc(earlier.Remove, named(name)), w.Cluster().Pool(pool)
		if i >= 0 && wanted != nil && (wanted.Count == earlier.Count || w.resumes(wish, pool) && wanted.Count == earlier.From) {
			// The count has been lowered for it already.
			earlier.Remove[i].Fenced = earlier.Remove[i].Fenced || wish.Fenced
			wish.scope.Pools = append(wish.scope.Pools, pool)
			return w.setCount(pool, earlier.Count)
		}
	}
	seats, roster := w.occupied(v)
	seat, found := seats[name]
	if pool := w.Cluster().Pool(name); !found && pool != nil && !pool.IsListed() {
		return fmt.Errorf("unknown node %q, which is a pool\nhint: name its nodes, or empty it with kubectl pools scale %[1]s=0", name)
	} else if !found {
		return Unknown("node", name, slices.Sorted(maps.Keys(seats)))
	}
	pool := seat.Pool
	wish.scope.Pools = append(wish.scope.Pools, pool.Name)
	count := pool.Count
	r := roster[slices.IndexFunc(roster, func(r plan.PoolRoster) bool { return r.Pool.Name == pool.Name })]
	if !r.Dropped {
		if _, err := w.activePool(pool.Name); err != nil {
			return err
		}
		if seat.Listed != nil {
			return fmt.Errorf("%s is listed under the machines of pool %s\nhint: nothing was changed; take it off that list, and run this command again or kubectl pools apply", name, pool.Name)
		}
		if seat.Surge {
			return fmt.Errorf("%s stands in for a replacement that is unfinished\nhint: nothing was changed; kubectl pools apply finishes that, and kubectl pools scale %s=%d calls it off", name, pool.Name, count)
		}
		// One that is surplus anyway lowers nothing.
		if slices.ContainsFunc(r.Members, func(s plan.Seat) bool { return s.Name == name }) {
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
		o.Count, o.Remove = count, append(o.Remove, api.Target{Name: name, UUID: seat.UUID, Fenced: wish.Fenced})
	})
	return nil
}

func (w *Workspace) chooseToReplace(wish *Wish, name string, v *View) error {
	seats, roster := w.occupied(v)
	// A node whose machine was never made is built, as the hint after a failed join says.
	for _, seat := range roster.Members() {
		if _, found := seats[seat.Name]; !found {
			seats[seat.Name] = seat
		}
	}
	pool, wholePool := name, true
	if seat, found := seats[name]; found {
		pool, wholePool = seat.Pool.Name, false
	} else if w.Cluster().Pool(name) == nil {
		return Unknown("pool or node", name, append(w.poolNames(), slices.Sorted(maps.Keys(seats))...))
	}
	if _, err := w.activePool(pool); err != nil {
		return err
	}
	wish.scope.Pools = append(wish.scope.Pools, pool)
	for _, seat := range roster.Members() {
		if seat.Name == name || wholePool && seat.Pool.Name == pool {
			wish.scope.Nodes = append(wish.scope.Nodes, seat.Name)
		}
	}
	if w.resumes(wish, pool) && len(w.Operation.Pools[pool].Replace) > 0 && (wholePool || !w.failedToJoin(seats[name], v)) {
		return nil
	}
	if !wholePool && !slices.ContainsFunc(roster.Members(), func(s plan.Seat) bool { return s.Name == name && !s.Surge }) {
		return fmt.Errorf("%s is due to be removed, so it would not be rebuilt\nhint: nothing was changed; raise the count of pool %s to keep it, or run kubectl pools apply to let it go", name, pool)
	}
	w.editOperation(pool, func(o *api.PoolOperation) {
		for _, seat := range roster.Members() {
			switch {
			case seat.Machine == nil:
			case wholePool && seat.Pool.Name == pool && !seat.Surge && !slices.ContainsFunc(o.Replace, named(seat.Name)), seat.Name == name:
				target := api.Target{Name: seat.Name, UUID: seat.UUID}
				if seat.Listed != nil {
					target.Registered = v.Kubernetes.Nodes[seat.Name].Created.UTC()
				}
				o.Replace = append(slices.DeleteFunc(o.Replace, named(seat.Name)), target)
			}
		}
	})
	return nil
}

// failedToJoin tells a machine that a run has given up waiting for from one that a killed run was still making.
func (w *Workspace) failedToJoin(seat plan.Seat, v *View) bool {
	return seat.Machine != nil && seat.Machine.Unfinished && !v.Kubernetes.Nodes[seat.Name].Ready &&
		w.lastRun.Trailers[trailerResult] == string(api.Failed)
}
