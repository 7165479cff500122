package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// An Election has the durations of leader election, as Kubernetes' own components name them.
type Election struct{ LeaseDuration, RenewDeadline, RetryPeriod time.Duration }

// Check reports whether the durations fit together.
func (e Election) Check() error {
	// A Lease holds whole seconds, and the others must not take it for expired while its holder still acts.
	if e.LeaseDuration.Truncate(time.Second) <= e.RenewDeadline || e.RetryPeriod <= 0 ||
		float64(e.RenewDeadline) <= leaderelection.JitterFactor*float64(e.RetryPeriod) {
		return hint.With(errors.New("the durations of leader election do not fit together"), "the lease duration, in whole seconds, must exceed the renew deadline, and that 1.2 retry periods")
	}
	return nil
}

// campaign leads whenever it has the Lease, and stands by otherwise, until ctx ends.
func (s *Service) campaign(ctx context.Context, cluster *connection, identity string) error {
	if err := cluster.dial(ctx, true); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("reach the Lease for --leader-elect: %w", err)
	}
	var redialing sync.WaitGroup
	defer redialing.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	redialing.Go(func() {
		for wait.Sleep(ctx, redialAfter) == nil {
			if err := cluster.dial(ctx, false); err != nil {
				s.Log.Debug("kept the old connection for the Lease", "error", err)
			}
		}
	})

	lock := &reportingLock{service: s, denied: end, Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: component},
		Client:    cluster, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}
	for ctx.Err() == nil {
		s.Log.Info("standing by", "lease", lock.Describe(), "identity", identity)
		if err := s.term(ctx, lock); err != nil {
			return err
		}
	}
	if cause := context.Cause(ctx); apierrors.IsForbidden(cause) {
		return hint.With(fmt.Errorf("use the Lease for --leader-elect: %w", cause), "watch --print-manifests has the rights that it takes")
	}
	return nil
}

// term waits for the Lease, and leads until that is lost or ctx ends.
func (s *Service) term(ctx context.Context, lock resourcelock.Interface) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: s.Election.LeaseDuration, RenewDeadline: s.Election.RenewDeadline, RetryPeriod: s.Election.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(held context.Context) { elected <- held }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	// The Lease outlives ctx, until the run under way has recorded its result.
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer resign()
	running.Go(func() { elector.Run(electing) })

	select {
	case <-ctx.Done():
		return nil
	case held := <-elected:
		leading, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(held, func() {
			s.Log.Warn("lost the Lease")
			stop(errors.New("the Lease was lost"))
		})()
		s.Log.Info("leading")
		return s.lead(leading)
	}
}

// A reportingLock tells of the failures that the elector would retry in silence.
type reportingLock struct {
	resourcelock.Interface
	service *Service
	denied  context.CancelCauseFunc
	failing atomic.Bool
}

func (l *reportingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	return record, raw, l.note(err)
}

func (l *reportingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(l.Interface.Create(ctx, record))
}

func (l *reportingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(l.Interface.Update(ctx, record))
}

func (l *reportingLock) note(err error) error {
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		l.failing.Store(false)
		l.service.started.Store(true)
	case errors.Is(err, context.Canceled):
	// Later on it may be an API server that has just restarted, and has yet to read its roles.
	case apierrors.IsForbidden(err) && !l.service.started.Load():
		l.denied(err)
	case !l.failing.Swap(true):
		l.service.Log.Logger.Warn("cannot reach the Lease", "error", err)
	}
	return err
}
