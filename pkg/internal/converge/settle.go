package converge

import (
	"context"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// settle waits for the node that a killed run was restarting, which would otherwise look like a broken one.
// If it does not come back in time, the plan says what is wrong with it.
func (w *Workspace) settle(ctx context.Context, v *View, timeout time.Duration) (*View, error) {
	for began := time.Now(); time.Since(began) < timeout; {
		name := w.returning(ctx, v)
		if name == "" {
			break
		}
		w.Report.Progress(name, "waiting for it to come back from an earlier run")
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
		var err error
		v, err = w.observe(ctx, nil, v.Machines)
		if err != nil || w.returning(ctx, v) != name || time.Since(began) >= timeout {
			w.Report.Idle(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return v, nil
}

// returning names a machine that may be on its way back, or none. One that is due for another config is not waited
// for, since the file may have been corrected after the change that broke it.
func (w *Workspace) returning(ctx context.Context, v *View) string {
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
	if d, err := w.makePlan(ctx, v, jobOf(Apply{})); err == nil && slices.ContainsFunc(d.Steps(), func(s plan.Step) bool { return s.Repair && v.Talos[s.Node].Steady() }) {
		return ""
	}
	return away[0]
}
