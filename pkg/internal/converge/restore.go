package converge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/lifecycle"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
)

// choose checks the backup, and puts the restore into the operation.
func (r Restore) choose(ctx context.Context, w *Workspace, job *jobState, v *View) error {
	if _, err := w.activePool(api.ControlPlanePool); err != nil {
		return err
	}
	if info, err := os.Stat(r.File); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file\nhint: nothing was changed; name a file from kubectl pools etcd backup", r.File)
	}
	label, checksum, err := w.checkBackup(ctx, r.File)
	if errors.As(err, &storeError{}) {
		return fmt.Errorf("read the backup %s: %w", r.File, err)
	} else if err != nil {
		return fmt.Errorf("read the backup %s: %w\nhint: nothing was changed; name a whole file from kubectl pools etcd backup of cluster %s", r.File, err, w.Cluster().Name)
	}
	job.subject = "restore etcd from the backup of " + label.Time.Format("2006-01-02 15:04:05 MST")
	job.scope = plan.Scope{Pools: []string{api.ControlPlanePool}, MembershipOnly: true, Restore: true}

	in := &plan.Input{Cluster: w.Cluster(), Observed: &v.Observed, Snapshot: w.Snapshot, Operation: w.Operation}
	w.Operation = in.WithRestore(api.Restore{Checksum: checksum, Taken: label.Time, Kubernetes: api.Version(label.Kubernetes)}, r.Fenced)
	if now := w.Operation.Restore.Kubernetes; cluster.Minor(now) != cluster.Minor(api.Version(label.Kubernetes)) {
		w.Report.Warn(fmt.Sprintf("the backup is of Kubernetes %s, and the cluster has run %s since; a newer backup is safer", label.Kubernetes, now))
	}
	return nil
}

// dropRestore lets other commands go on once there is an etcd again, be it the restored one or the old.
func (w *Workspace) dropRestore(v *View) {
	if w.Operation.Restore == nil || !v.Etcd.Known {
		return
	}
	if !plan.Recovered(w.Operation.Restore, &v.Observed) {
		w.Operation.Pools = maps.Clone(w.Operation.Pools)
		delete(w.Operation.Pools, api.ControlPlanePool)
	}
	w.Operation.Restore = nil
}

// protectEtcd comes before each wave, and does what etcd needs before the first of some kinds of step.
func (r *run) protectEtcd(ctx context.Context, l *lifecycle.Lifecycle, d *Draft, wave int) error {
	upgrades := func(s plan.Step) bool { return s.Action == api.Upgrade && !s.Undrained }
	switch first := d.Waves[wave][0]; {
	case first.Work == plan.Discard && is[Restore](r.job):
		// The plan may have waited long for an answer.
		if l.Talos.Etcd(ctx, l.Fleet.ControlPlanes()).Known {
			return errors.New("etcd has come back since the plan was made, so no control plane was deleted\nhint: see kubectl pools status")
		}
	case first.Work == plan.Recover:
		l.Backup = func(use func(io.Reader) error) error {
			return r.readBackup(ctx, r.job.Request.(Restore).File, func(plain io.Reader, _ secrets.BackupLabel) error { return use(plain) })
		}
		if r.kube.Own && !plan.HasStableEndpoint(r.Cluster()) {
			// The API's address may go with the old machine.
			r.kube = &kube.Client{Context: kube.Minted, Own: true}
		}
	case slices.ContainsFunc(d.Waves[wave], upgrades) && !slices.ContainsFunc(slices.Concat(d.Waves[:wave]...), upgrades):
		// The last control plane to be upgraded runs the same at every retry.
		for _, s := range slices.Backward(d.Steps()) {
			if upgrades(s) && s.Settings.IsControlPlane() {
				return r.backUpForUpgrade(ctx, l.Fleet.Machines(), d.View.Talos[s.Node])
			}
		}
	}
	return nil
}
