package watch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/engine"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/etcd"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// tell passes on what a look or a run has seen. Once ctx has ended, that would be stale by the time anyone asks.
func (w *Watcher) tell(ctx context.Context, began time.Time) func(*plan.Plan) {
	return func(p *plan.Plan) {
		if w.Groups != nil && ctx.Err() == nil {
			w.Groups(began, p.Groups())
		}
	}
}

func (w *Watcher) follow(ctx context.Context, p engine.Planned) error {
	// An unfinished run of the autoscaler's looks like work to do.
	if !w.sharedLock.Idle() || !w.following.allows(time.Now(), string(p.Directory.Source)) {
		return nil
	}
	err := w.run(ctx, w.applyCommand(), load.Source{}, w.tell(ctx, time.Now()))
	switch _, held := errors.AsType[heldError](err); {
	case ctx.Err() != nil, held, errors.Is(err, cluster.ErrBusy):
		return nil
	case err != nil:
		wait := w.following.fail(time.Now(), w.Interval)
		w.Observer.Happened(Event{Reason: ApplyFailed, Warning: true, Message: fmt.Sprintf("%v\nthe next try is in %s, or with the next change", err, wait)})
		return err
	}
	w.following = backoff{}
	if len(p.Waves) > 0 {
		w.Observer.Happened(Event{Reason: Applied, Message: fmt.Sprintf("applied %s in %d steps", p.Directory.Revision, len(p.Steps()))})
	}
	return nil
}

// Autoscale carries out the autoscaler's request, beside whatever else is under way in other pools. Seen gets the pools once the request
// is on record, and again at the end; if it is never called, nothing has changed. It fails with cluster.ErrBusy
// while another run has the pool, and with a *plan.RefusedError if the plan is refused.
func (w *Watcher) Autoscale(ctx context.Context, request plan.Autoscale, seen func([]plan.Group)) error {
	words := []string{"watch", "autoscale", fmt.Sprintf("%s=%+d", request.Pool, request.Grow-len(request.Remove))}
	err := w.run(ctx, plan.Command{Words: words, Request: request}, w.lastGood(), func(p *plan.Plan) { seen(p.Groups()) })
	if held, is := errors.AsType[heldError](err); is {
		err = held.error
	}
	switch {
	case ctx.Err() != nil, errors.Is(err, cluster.ErrBusy):
	case err != nil:
		w.Observer.Happened(Event{Reason: ScaleFailed, Message: fmt.Sprintf("pool %s: %v", request.Pool, err), Warning: true})
	default:
		w.Observer.Happened(Event{Reason: Scaled, Message: fmt.Sprintf("pool %s changed by %+d", request.Pool, request.Grow-len(request.Remove))})
	}
	return err
}

func (w *Watcher) backUp(ctx context.Context, p engine.Planned) error {
	settings := p.Input.Cluster.EtcdBackup
	if settings == nil || !p.View.Kubernetes.Known || !w.backups.allows(time.Now(), fmt.Sprint(*settings)) {
		return nil
	}
	taken, next, err := etcd.BackUpIfDue(ctx, p.Directory, p.View.Machines, time.Now())
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		w.backups.fail(time.Now(), w.Interval)
		w.Observer.Happened(Event{Reason: BackupFailed, Message: err.Error(), Warning: true})
		return err
	case taken != nil:
		w.Observer.Happened(Event{Reason: BackedUp, Message: "backed up etcd to " + taken.File})
	}
	w.backups.wait, w.backups.until = 0, next
	return nil
}
