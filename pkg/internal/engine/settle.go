package engine

import (
	"context"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// settle waits for the node that a killed run was restarting, which would otherwise look like a broken one.
// If it does not come back in time, the plan says what is wrong with it.
func (r run) settle(ctx context.Context, d load.Directory, v *observe.View) (_ *observe.View, err error) {
	began := time.Now()
	for name := r.returning(ctx, d, v); name != "" && time.Since(began) < r.ReadyTimeout; {
		d.Report.Progress(name, "waiting for it to come back from an earlier run")
		err = wait.Sleep(ctx, time.Second)
		if err == nil {
			v, err = observe.Cluster(ctx, d, ports.Connection{}, v.Machines)
		}
		if err != nil {
			d.Report.Idle(name)
			return nil, err
		}
		if next := r.returning(ctx, d, v); next != name || time.Since(began) >= r.ReadyTimeout {
			d.Report.Idle(name)
			name = next
		}
	}
	return v, nil
}

// returning names a machine that may be on its way back, or none. One that is due for another config is not waited
// for, since the file may have been corrected after the change that broke it.
func (r run) returning(ctx context.Context, d load.Directory, v *observe.View) string {
	if len(v.Unheard) > 0 {
		return v.Unheard[0]
	}
	if slices.ContainsFunc(cluster.ControlPlanes(v.Machines), func(m cluster.Machine) bool { return m.Power == cluster.Stopped }) {
		return ""
	}
	var away []string
	for _, m := range v.Machines {
		touched := v.Kubernetes.Nodes[m.Name].OurCordon || m.Mark.Pool == api.ControlPlanePool || v.Malfunction(m.Name) != ""
		if touched && m.Power == cluster.Running && !m.Unfinished && v.Unhealthy(&m) != "" {
			away = append(away, m.Name)
		}
	}
	if len(away) == 0 {
		return ""
	}
	// The plan reports an error.
	if p, err := r.compare(ctx, d, v, d.Input(plan.Command{Request: plan.Apply{}})); err == nil && slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return s.Repair && v.Talos[s.Node].Steady() }) {
		return ""
	}
	return away[0]
}
