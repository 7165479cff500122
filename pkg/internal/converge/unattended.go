package converge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// ErrNotNeeded means that what a request asked for had become needless once the lock was had.
var ErrNotNeeded = errors.New("it is no longer needed")

// LoadCommitted loads a committed cluster.yaml, after a fetch if sync is set. It takes no lock on the remote, and pushes nothing.
func LoadCommitted(ctx context.Context, env Env, source Source, sync bool) (*Workspace, error) {
	r, err := repo.Open(ctx, env.Dir)
	if err != nil {
		return nil, err
	}
	env.configure(r, env.Home.Git, "watch")
	if sync {
		unlock, err := locker{Env: env, repo: r, giveUp: time.Now().Add(env.LockTimeout)}.lockClone(ctx)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if err := r.Sync(ctx); err != nil {
			return nil, err
		}
	}
	return loadFrom(ctx, env, r, source)
}

// Invalid returns what is wrong with the machine configs of a committed cluster.yaml.
func (w *Workspace) Invalid() error {
	if _, err := w.Check(); err != nil {
		return &InvalidError{w.revision, err}
	}
	return nil
}

// Cluster returns what the plan was made for.
func (d *Draft) Cluster() *api.Cluster { return d.input.Cluster }

// NeedsRun reports whether a run would change or record anything.
func (w *Workspace) NeedsRun(d *Draft) bool {
	now, _ := encodeState(w.snapshot(d, d.View.Machines, d.input.Bootstrapped()))
	stored, _ := encodeState(w.Snapshot)
	unfinished := len(w.Operation.Pools) == 0 && w.Operation.Command != "" && !w.Operation.Manifests
	for pool := range w.Operation.Pools {
		unfinished = unfinished || d.input.Covers(pool)
	}
	return len(d.Waves) > 0 || len(d.View.Leftovers) > 0 || unfinished || !bytes.Equal(now, stored)
}

// NeedsPerson returns why a plan must not be carried out with nobody there, or "".
func (w *Workspace) NeedsPerson(d *Draft, allowRemovals bool) string {
	verb, _, _ := strings.Cut(w.Operation.Command, " ")
	// A pause may have come after the destroy, or a shallow clone may lack it. Neither says that the cluster is wanted again.
	hasPast := w.latest.Hash != "" || w.Snapshot.Format != 0
	uncertain := !d.input.Bootstrapped() && hasPast && w.latest.Trailers[trailerResult]+w.latest.Trailers[trailerIntent] == ""
	switch {
	case verb == "destroy" || destroyed(w.latest) || uncertain:
		return "the cluster has been destroyed, or is being"
	case w.Operation.Restore != nil:
		return "a restore of etcd is unfinished"
	case allowRemovals:
		return w.irreversibleStep(d, true)
	}
	return cmp.Or(w.sweepingRemoval(d), w.irreversibleStep(d, false))
}

// irreversibleStep passes over what a person, healing or the autoscaler has chosen, which is on record.
// Data that its pool keeps goes only in a person's run.
func (w *Workspace) irreversibleStep(d *Draft, mayDiscard bool) string {
	for _, step := range d.Steps() {
		chosen := w.Operation.Pools[step.Pool]
		removed := chosen.Count == step.Settings.Count && slices.ContainsFunc(chosen.Remove, named(step.Node))
		switch {
		case len(step.LocalData) > 0 && !step.Fenced && step.Settings.LocalData != api.LocalDataDiscard:
			return fmt.Sprintf("it deletes %s with %s", step.Node, plan.Shorten(step.LocalData))
		case removed, step.Surge, step.Fenced, slices.ContainsFunc(chosen.Replace, named(step.Node)) && step.Work != plan.Leave:
		case step.Work == plan.Leave && step.Settings.IsControlPlane():
			return "it removes control plane " + step.Node
		case step.Effect() == plan.Erases && step.Want.Existing == nil:
			return fmt.Sprintf("it installs Talos on %s %s", step.Node, step.Want.Summary)
		case len(step.LocalData) > 0 && !mayDiscard:
			return fmt.Sprintf("it deletes %s with %s", step.Node, plan.Shorten(step.LocalData))
		}
	}
	return ""
}

// sweepingRemoval judges all that cluster.yaml removes, if the plan does any of it. Runs in single pools would
// otherwise carry out, share by share, what is held as a whole.
func (w *Workspace) sweepingRemoval(d *Draft) string {
	doomed, emptied, takesPart := 0, "", false
	for _, r := range d.membership[1:] {
		// What a person or the autoscaler has chosen is on record.
		chosen := w.Operation.Pools[r.Pool.Name]
		for _, s := range r.Leaving {
			if s.Machine == nil || s.Surge || s.Fenced || r.Pool.Paused || chosen.Count == r.Pool.Count && slices.ContainsFunc(chosen.Remove, named(s.Name)) {
				continue
			}
			doomed, takesPart = doomed+1, takesPart || d.input.Covers(r.Pool.Name)
			if len(r.Members) == 0 {
				emptied = cmp.Or(emptied, r.Pool.Name)
			}
		}
	}
	switch workers := len(d.View.Machines) - len(cluster.ControlPlanes(d.View.Machines)); {
	case !takesPart:
	case emptied != "":
		return "it removes all of pool " + emptied
	case 2*doomed > workers:
		return fmt.Sprintf("it removes %d of the %d workers", doomed, workers)
	}
	return ""
}
