// Package engine is the run: lock, load, observe, plan, approve, record the intent, execute, verify, record the result.
// Each stage takes values and returns new ones. What to do, and what to refuse, is decided in package plan.
package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

// Options say how a run goes about it.
type Options struct {
	// Confirm is asked before a plan whose steps are not all reversible, and returns why not to go on.
	Confirm      func(ctx context.Context, cluster string) error
	ReadyTimeout time.Duration
	// Unattended takes the place of Confirm where there is nobody to ask.
	Unattended *Unattended
}

// Unattended is how a process that runs for good goes about a run.
type Unattended struct {
	SharedLock *SharedLock
	Source     load.Source
	// Vet returns why a plan is not to be carried out.
	Vet func(*plan.Plan) error
	// Seen gets the plan once it is on record, and the one that the run ends with.
	Seen func(*plan.Plan)
}

// A run has what stays the same from the lock to the result.
type run struct {
	Options
	lock *lockHolder
}

// Run carries a command out.
func Run(ctx context.Context, s store.Store, command plan.Command, options Options) error {
	shared := &SharedLock{}
	if options.Unattended != nil {
		shared = options.Unattended.SharedLock
	}
	lock, err := shared.join(ctx, s, command)
	if err != nil {
		return err
	}
	defer lock.leave(ctx)
	ctx, stop := lock.Repo.WhileLocked(ctx)
	defer stop()
	err = run{options, lock}.stages(ctx, s, command)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, cluster.ErrLockLost) {
		// It is the one reason for all that has failed.
		return cause
	}
	return err
}

func (r run) stages(ctx context.Context, s store.Store, command plan.Command) error {
	d, err := r.load(ctx, s, command)
	if err != nil {
		return err
	}
	p, err := r.plan(ctx, d, command)
	if err != nil {
		return err
	}
	if err := r.approve(ctx, p); err != nil {
		return err
	}
	begun, err := r.recordIntent(ctx, p)
	if err != nil {
		return err
	}
	r.tell(p)
	result, err := r.execute(ctx, begun)
	if err == nil {
		result, err = r.verify(ctx, result)
	}
	defer r.tell(result.Planned)
	return errors.Join(err, r.recordResult(ctx, p, r.saveContext(p, result), err))
}

func (r run) load(ctx context.Context, s store.Store, command plan.Command) (d load.Directory, err error) {
	r.lock.exclusively(func() {
		if r.Unattended == nil {
			d, err = load.WorkTree(ctx, s, r.lock.Repo, command)
		} else {
			d, err = load.Committed(ctx, s, r.lock.Repo, r.Unattended.Source)
		}
	})
	return d, err
}

func (r run) approve(ctx context.Context, p Planned) error {
	if r.Unattended != nil {
		if err := r.Unattended.Vet(p.Plan); err != nil {
			return err
		}
	}
	p.Show()
	if err := p.Refused(); err != nil {
		return err
	}
	if p.NeedsConsent() && r.Unattended == nil {
		if err := r.Confirm(ctx, p.Input.Cluster.Name); err != nil {
			return err
		}
	}
	return r.lock.claimPlan(p.Plan)
}

func (r run) tell(p Planned) {
	if r.Unattended != nil {
		r.Unattended.Seen(p.Plan)
	}
}

// saveContext gives the user a way into the cluster, unless they have one of their own.
func (r run) saveContext(first Planned, now progress) progress {
	d, target := now.Directory, now.Directory.Target(now.Machines, now.PublicAPI)
	if r.Unattended != nil || !now.kube.Own || !now.Bootstrapped || len(target.Servers) == 0 {
		return now
	}
	name, minted, err := d.Ports.Kubeconfig.Merge(target, d.Dir, 0)
	if err != nil {
		d.Report.Warn(fmt.Sprintf("the cluster's context was not saved: %v", err))
	} else if minted {
		d.Report.Note(fmt.Sprintf("Saved context %s in your kubeconfig", name))
	}
	if name != "" && !first.Input.Bootstrapped() {
		now.kube.Context = name
	}
	return now
}
