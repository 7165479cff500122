package converge

import (
	"context"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// A Command is a request, with the flags that every kind of request takes.
type Command struct {
	Request Request
	// Line is the command line without what does not change its meaning. Repeating an unfinished one resumes it.
	Line    string
	Message string

	DeleteLocalData bool
	Offline         bool
}

// A Request is what a command asks for beyond cluster.yaml. It is one of the types below, or an [Autoscale].
type Request interface {
	// choose settles the run's scope and operation, once the cluster has been observed.
	choose(ctx context.Context, w *Workspace, job *jobState, v *View) error
}

// An earlyRequest also has a part that needs no look at the cluster.
type earlyRequest interface {
	prepare(ctx context.Context, w *Workspace, job *jobState) error
}

// Apply makes the machines match cluster.yaml.
type Apply struct {
	// Pools is empty for all.
	Pools  []string
	Reboot bool
	// Expected is a saved plan, whose steps the run must have.
	Expected *api.Plan
	// FromSnapshot plans against the snapshot, with no key and no network.
	FromSnapshot bool
}

// Rollback applies the cluster.yaml of an earlier revision.
type Rollback struct {
	Revision string
	Reboot   bool
}

// Scale changes the counts of pools.
type Scale struct{ Resizes []Resize }

// A Resize is one argument of scale.
type Resize struct {
	Pool     string
	Count    int
	Relative bool
}

// Remove deletes nodes, and lowers their pools' counts.
type Remove struct {
	Nodes []string
	// Fenced is the user's word that a machine which cannot be reached is off.
	Fenced bool
}

// Replace rebuilds nodes or whole pools.
type Replace struct{ Names []string }

// Heal replaces unhealthy nodes, if they still are.
type Heal struct{ Cases []health.Case }

// Adopt takes machines over, in a run that does nothing else.
type Adopt struct{ Nodes []string }

// Restore rebuilds the control planes from a backup.
type Restore struct {
	File   string
	Fenced bool
}

// Destroy deletes every machine.
type Destroy struct{}

func (Apply) choose(context.Context, *Workspace, *jobState, *View) error    { return nil }
func (Rollback) choose(context.Context, *Workspace, *jobState, *View) error { return nil }
func (Adopt) choose(context.Context, *Workspace, *jobState, *View) error    { return nil }
func (Destroy) choose(context.Context, *Workspace, *jobState, *View) error  { return nil }

// A jobState is a command, and what planning has made of it.
type jobState struct {
	Command
	scope plan.Scope
	// settleTimeout is how long to wait for a node that a killed run was restarting. Only a run has any.
	settleTimeout time.Duration
	// subject describes the run in its commits, or is empty if the steps must.
	subject string
	resized []string
}

func jobOf(request Request) jobState { return jobState{Command: Command{Request: request}} }

// is reports whether the job's request is of one kind.
func is[R Request](job jobState) bool {
	_, ok := job.Request.(R)
	return ok
}

func (j jobState) reboots() bool {
	apply, _ := j.Request.(Apply)
	rollback, _ := j.Request.(Rollback)
	return apply.Reboot || rollback.Reboot
}

// givesUpNodes reports whether the request is done with some node, and so does not wait for one that is restarting.
func (j jobState) givesUpNodes() bool {
	switch j.Request.(type) {
	case Remove, Replace, Heal, Autoscale, Restore, Destroy:
		return true
	}
	return false
}

// resumes reports whether the command is the one that was left unfinished in a pool, whatever has run in others since.
func (w *Workspace) resumes(job *jobState, pool string) bool {
	earlier, unfinished := w.Operation.Pools[pool]
	return unfinished && job.Line != "" && earlier.Command == job.Line
}

func (a Adopt) prepare(_ context.Context, _ *Workspace, job *jobState) error {
	job.scope, job.subject = plan.Scope{Adopt: a.Nodes, MembershipOnly: true}, "adopt "+plan.Shorten(a.Nodes)
	return nil
}

func (a Apply) prepare(_ context.Context, w *Workspace, job *jobState) error {
	for _, name := range a.Pools {
		// A pool that has left the file is known by its machines.
		if !slices.ContainsFunc(w.Snapshot.Machines, func(m api.SnapshotMachine) bool { return m.Pool == name }) || w.Cluster().Pool(name) != nil {
			if _, err := w.activePool(name); err != nil {
				return err
			}
		}
		job.scope.Pools = append(job.scope.Pools, name)
	}
	return nil
}
