package engine

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/etcd"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/render"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/snapshot"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
)

// Planned is a plan, with the directory and the view that it was made from.
type Planned struct {
	*plan.Plan
	Directory load.Directory
	View      *observe.View
	// Diffs are those that must be seen before consenting.
	Diffs []string
}

// Public masks the plan's messages, which may quote Talos or a provider.
func (p Planned) Public() api.Plan {
	public := p.Plan.Public()
	for _, messages := range [][]string{public.Warnings, public.Refusals} {
		for i, message := range messages {
			messages[i] = p.Directory.Report.Mask(message)
		}
	}
	return public
}

// Show reports the plan.
func (p Planned) Show() {
	p.Directory.Report.ShowPlan(p.Public(), p.View.Describe())
	for _, diff := range p.Diffs {
		p.Directory.Report.Result(diff)
	}
}

// NeedsRun reports whether a run would change or record anything.
func (p Planned) NeedsRun() bool {
	now, _ := store.EncodeState(snapshot.Take(p.Directory, p.Plan, snapshot.Unchanged(p.Plan)))
	stored, _ := store.EncodeState(p.Directory.Snapshot)
	return len(p.Waves) > 0 || len(p.View.Leftovers) > 0 || p.FinishesOperation() || !bytes.Equal(now, stored)
}

// Plan returns what a run of the command would do. It takes no lock, and changes nothing.
func Plan(ctx context.Context, d load.Directory, command plan.Command) (Planned, error) {
	return run{}.plan(ctx, d, command)
}

func (r run) plan(ctx context.Context, d load.Directory, command plan.Command) (none Planned, _ error) {
	in, err := plan.Begin(d.Input(command))
	if err != nil {
		return none, err
	}
	d = following(d, in)
	warnings, err := d.Check(ctx)
	if err != nil {
		return none, err
	}
	additions, err := d.Additions(ctx)
	if err != nil {
		return none, err
	}
	if in.Request, err = withReader(ctx, d, in.Request); err != nil {
		return none, err
	}
	d, v, err := r.observe(ctx, d, command)
	if err != nil {
		return none, err
	}
	in.Snapshot, err = snapshot.WithHistory(ctx, d, v.Machines)
	if err == nil {
		in, err = plan.Choose(in, &v.Observed)
	}
	if err != nil {
		return none, err
	}
	p, err := r.compare(ctx, following(d, in), v, in)
	if err != nil {
		return none, err
	}
	return review(ctx, p, append(warnings, additions...))
}

// following returns the directory with what a request has changed.
func following(d load.Directory, in plan.Input) load.Directory {
	d.Snapshot, d.Operation = in.Snapshot, in.Operation
	if in.File != d.File {
		return d.WithFile(in.File)
	}
	return d
}

func (r run) observe(ctx context.Context, d load.Directory, command plan.Command) (_ load.Directory, v *observe.View, err error) {
	if command.FromSnapshot() {
		return d, observe.Snapshot(d), nil
	}
	d, err = observe.Connect(ctx, d)
	if err == nil {
		err = d.Renderer.CheckProxies()
	}
	if err != nil {
		return d, nil, err
	}
	d.Rotating = d.Rotating || plan.Is[plan.Rotate](command.Request)
	if adopt, is := command.Request.(plan.Adopt); is {
		v, err = observe.Adopted(ctx, d, adopt.Nodes)
		return d, v, err
	}
	v, err = observe.Cluster(ctx, d, ports.Connection{}, nil)
	if err == nil && d.Operation.Restarts && !command.GivesUpNodes() && r.lock != nil && r.lock.first {
		v, err = r.settle(ctx, d, v)
	}
	if err == nil && v.Kube.Note != "" {
		d.Report.Note("Note: " + v.Kube.Note)
	}
	if restore, is := command.Request.(plan.Restore); is && err == nil {
		v.Backup, err = etcd.Check(ctx, d, restore.File)
	}
	return d, v, err
}

// Compare returns the plan as far as the machines decide it, without asking about images and workloads.
func Compare(ctx context.Context, d load.Directory, v *observe.View, in plan.Input) (Planned, error) {
	in.Snapshot, in.Operation = d.Snapshot, d.Operation
	in = in.Observing(&v.Observed)
	membership := plan.NewMembership(&in)
	findings, err := observe.Findings(ctx, d, v, &in, membership)
	if err != nil {
		return Planned{}, err
	}
	return Planned{Plan: plan.Make(&in, membership, findings), Directory: d, View: v}, nil
}

// compare leaves out the pools that other runs are at work in.
func (r run) compare(ctx context.Context, d load.Directory, v *observe.View, in plan.Input) (Planned, error) {
	in.Scope.Except = r.lock.excluded()
	return Compare(ctx, d, v, in)
}

func review(ctx context.Context, p Planned, warnings []string) (Planned, error) {
	checks, err := observe.Checks(ctx, p.Directory, p.View, p.Plan)
	if err != nil {
		return Planned{}, err
	}
	checks.Warnings = warnings
	p.Review(checks)
	if plan.Is[plan.Adopt](p.Input.Request) {
		p.Diffs, err = render.Diff(ctx, p.Directory, p.Plan)
	}
	if err != nil || plan.Is[plan.Destroy](p.Input.Request) {
		return p, err
	}
	endpoint, secrets := p.Input.Endpoint(), map[string][]byte{}
	return p, p.Sign(func(step plan.Step) ([]byte, error) {
		machineConfig, err := p.Directory.Redacted.Render(step.Want, step.Kubernetes, endpoint)
		if _, known := secrets[step.Pool]; !known {
			secrets[step.Pool] = nil
			if found := p.Directory.PatchSecrets(step.Settings); len(found) > 0 {
				secrets[step.Pool] = fmt.Append(nil, found)
			}
		}
		return slices.Concat(machineConfig, secrets[step.Pool]), err
	})
}
