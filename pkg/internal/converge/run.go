package converge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// Options say how a run goes about it.
type Options struct {
	// Confirm is asked before a plan that removes, replaces or reboots, and returns why not to go on.
	Confirm      func(ctx context.Context, cluster string) error
	ReadyTimeout time.Duration
	// Unattended takes the place of Confirm where there is nobody to ask.
	Unattended *Unattended
}

// Unattended is how a process that runs for good goes about a run.
type Unattended struct {
	SharedLock *SharedLock
	Source     Source
	// Vet returns why a plan is not to be carried out.
	Vet func(*Workspace, *Draft) error
	// Seen gets the plan once it is on record, and the one that the run ends with.
	Seen func(*Draft)
}

// A run is one way from a request to its recorded result.
type run struct {
	*Workspace
	job     jobState
	options Options
	guard   Guard
	kube    *kube.Client

	// draft is the latest, and machines and bootstrapped are what has become of the cluster since.
	draft        *Draft
	machines     []cluster.Machine
	bootstrapped bool
	outcomes     []outcome
	// endsProtection means that the result is committed even if no file changes, since the history is a record of it too.
	endsProtection bool
}

// Run carries a request out: lock, sync, load, observe, plan, confirm, commit the intent, execute, commit the result.
func Run(ctx context.Context, env Env, command Command, options Options) (err error) {
	job := jobState{Command: command}
	sharedLock := &SharedLock{}
	if options.Unattended != nil {
		sharedLock = options.Unattended.SharedLock
	}
	m, err := sharedLock.join(ctx, env, job.Line)
	if err != nil {
		return err
	}
	defer m.leave()
	ctx, stop := sharedLock.repo.WhileLocked(ctx)
	defer stop()
	defer func() { err = blameLostLock(ctx, err) }()
	if autoscale, ok := job.Request.(Autoscale); ok {
		if err := m.claim(autoscale.Pool); err != nil {
			return err
		}
	}
	var w *Workspace
	m.exclusively(func() {
		if m.alone() {
			job.settleTimeout = options.ReadyTimeout
		}
		if options.Unattended == nil {
			w, err = load(env, sharedLock.repo)
		} else {
			w, err = loadFrom(ctx, env, sharedLock.repo, options.Unattended.Source)
		}
	})
	if err != nil {
		return err
	}
	w.lockHolder = m
	d, job, err := w.plan(ctx, job)
	if err != nil {
		return err
	}
	r := &run{Workspace: w, job: job, options: options, guard: sharedLock.guard, kube: d.View.Kube}
	if err := r.approve(ctx, d); err != nil {
		return err
	}
	return r.carryOut(ctx, d)
}

func (r *run) approve(ctx context.Context, d *Draft) error {
	if u := r.options.Unattended; u != nil {
		if err := u.Vet(r.Workspace, d); err != nil {
			return err
		}
	}
	r.Report.ShowPlan(d.Public(), d.View.Describe())
	for _, diff := range d.Diffs {
		r.Report.Result(diff)
	}
	if err := d.Refused(); err != nil {
		return err
	}
	if d.NeedsConsent() && r.options.Unattended == nil {
		if err := r.options.Confirm(ctx, r.Cluster().Name); err != nil {
			return err
		}
	}
	return r.claim(d)
}

// claim keeps the other runs that share the lock out of the pools that a plan changes.
func (r *run) claim(d *Draft) error {
	pools := slices.Clone(r.job.scope.Pools)
	for _, step := range d.Steps() {
		pools = append(pools, step.Pool)
	}
	return r.lockHolder.claim(slices.Compact(slices.Sorted(slices.Values(pools)))...)
}

func (r *run) tell() {
	if u := r.options.Unattended; u != nil {
		u.Seen(r.draft)
	}
}

func (r *run) carryOut(ctx context.Context, d *Draft) error {
	r.draft, r.machines, r.bootstrapped = d, d.View.Machines, d.input.Bootstrapped()
	r.endsProtection = slices.ContainsFunc(r.Cluster().Pools(), d.input.EndsProtection)
	if r.job.subject == "" {
		r.job.subject = summarize(r.job.Line, d.Steps())
	}
	if d.pullWave() == 0 {
		// Before the intent, so that a version which does not exist leaves no trace.
		if err := r.pullImages(ctx, r.lifecycle(d), d); err != nil {
			return err
		}
	}
	if len(d.Waves) > 0 {
		r.beginOperation(d)
		if err := r.recordIntent(ctx, d); err != nil {
			return err
		}
	}
	r.tell()
	defer r.tell()
	founding := !r.bootstrapped
	intent := r.Operation
	err := r.converge(ctx, d)
	if err != nil {
		r.keepOperation(intent, ctx.Err() != nil)
	} else if is[Destroy](r.job) {
		r.bootstrapped, r.Operation = false, api.Operation{}
		if !r.isExternal() {
			err = r.Kubeconfig.Forget(r.target(nil))
		}
	} else if r.options.Unattended == nil {
		err = r.checkReady(ctx)
	}
	if own := r.addContext(); founding && own != "" {
		r.kube.Context = own
	}
	return errors.Join(err, r.recordResult(ctx, err))
}

func (r *run) converge(ctx context.Context, d *Draft) error {
	shown := d.Plan
	// A machine that was off shows its config only once it runs, so the first pass may uncover a little more.
	for pass := 1; len(d.Waves) > 0; pass++ {
		if err := r.claim(d); err != nil {
			return err
		}
		err := r.execute(ctx, d)
		if err == nil && d.Postponed == "" {
			r.finishOperation(d)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if failed := r.look(ctx); err != nil || failed != nil {
			return errors.Join(err, failed)
		}
		d = r.draft
		if len(d.Waves) > 0 && (pass > 1 || needsMoreConsent(shown, d.Plan) || len(d.Refusals) > 0) {
			return fmt.Errorf("more has come up that the plan did not show: %s\nhint: run the same command again", summarize("", d.Steps()))
		}
	}
	r.finishOperation(d)
	return r.prune(ctx, d)
}

// look observes the cluster again, for the snapshot and to see whether it has converged.
func (r *run) look(ctx context.Context) error {
	v, err := r.observe(ctx, r.kube, r.machines)
	if err != nil {
		return fmt.Errorf("look at the result: %w", err)
	}
	d, err := r.makePlan(ctx, v, r.job)
	if err != nil {
		return fmt.Errorf("look at the result: %w", err)
	}
	r.draft, r.machines, r.bootstrapped = d, v.Machines, r.bootstrapped || d.input.Bootstrapped()
	return nil
}

// checkReady makes success mean Ready. A command that only adds or removes nodes answers for those alone.
func (r *run) checkReady(ctx context.Context) error {
	const settleTimeout = 20 * time.Second
	for began := time.Now(); !r.job.scope.MembershipOnly; {
		var unhealthy []string
		passing := true
		for _, node := range r.draft.membership.Members() {
			if node.Machine == nil || !r.draft.input.Covers(node.Pool.Name) {
				continue
			}
			if problem := r.draft.View.Unhealthy(node.Machine); problem != "" {
				unhealthy = append(unhealthy, fmt.Sprintf("%s (%s)", node.Name, problem))
				passing = passing && node.Machine.Power == cluster.Running
			}
		}
		if len(unhealthy) == 0 {
			break
		}
		// Our own steps may have upset a neighbour for a moment.
		if !passing || len(r.outcomes) == 0 || time.Since(began) > settleTimeout {
			return fmt.Errorf("not every node is Ready: %s\nhint: repair it, or run kubectl pools replace NODE or kubectl pools remove NODE", plan.Shorten(unhealthy))
		}
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return err
		}
		if err := r.look(ctx); err != nil {
			return err
		}
	}
	return nil
}

// addContext gives the user a way into the cluster, unless they have one of their own, and returns its name.
func (r *run) addContext() string {
	target := r.target(r.machines)
	if r.options.Unattended != nil || !r.kube.Own || !r.bootstrapped || len(target.Servers) == 0 {
		return ""
	}
	name, minted, err := r.Kubeconfig.Merge(target, r.Dir, 0)
	if err != nil {
		r.Report.Warn(fmt.Sprintf("the cluster's context was not saved: %v", err))
	} else if minted {
		r.Report.Note(fmt.Sprintf("Saved context %s in your kubeconfig", name))
	}
	return name
}
