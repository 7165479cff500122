// Package autoscaler serves cluster-autoscaler's externalgrpc provider.
package autoscaler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

const (
	firstRetry = 100 * time.Millisecond
	// A busy pool costs little to ask again, and is reported to nobody.
	longestBusyRetry = time.Second
	longestRetry     = 30 * time.Second
	// retryLimit is how long a request is tried that fails before it is on record. The autoscaler's own is 15 minutes.
	retryLimit = 5 * time.Minute
)

// A RunFunc carries a request out, as watch.Watcher.Autoscale does.
type RunFunc func(ctx context.Context, request plan.Autoscale, seen func([]plan.Group)) error

// A Scaler answers the autoscaler from memory, and has its requests carried out afterwards.
type Scaler struct {
	run     RunFunc
	mask    func(string) string
	workers sync.WaitGroup

	mu sync.Mutex
	// pools is nil before the first look.
	pools map[string]*pool
}

// A pool is a ledger and the state of its worker.
type pool struct {
	ledger
	// asOf is the earliest that a look may have begun and still be news.
	asOf time.Time
	// withdrawn means that it is paused, has lost its autoscaling or is gone.
	withdrawn        bool
	working, running bool
	// wake cuts the wait before a retry short.
	wake chan struct{}
}

// New returns a Scaler that knows of no pools yet. Mask takes the secrets out of errors, which the autoscaler logs and publishes.
func New(run RunFunc, mask func(string) string) *Scaler { return &Scaler{run: run, mask: mask} }

// Observe takes the pools as a look that began at that time has found them.
func (s *Scaler) Observe(began time.Time, groups []plan.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pools == nil {
		s.pools = map[string]*pool{}
	}
	for _, g := range groups {
		if s.pools[g.Pool.Name] == nil {
			s.pools[g.Pool.Name] = &pool{ledger: ledger{group: g}, wake: make(chan struct{}, 1)}
		}
	}
	for _, p := range s.pools {
		switch g := p.among(groups); {
		case began.Before(p.asOf):
		case !isEmpty(p.sent):
			// There is no telling whether the look has the request in it.
		case p.running && g != nil && g.Pool.Count != p.group.Pool.Count:
			// The run has the pool, and knows its count best.
		default:
			p.take(began, g)
		}
	}
}

func (p *pool) among(groups []plan.Group) *plan.Group {
	if i := slices.IndexFunc(groups, func(g plan.Group) bool { return g.Pool.Name == p.group.Pool.Name }); i >= 0 {
		return &groups[i]
	}
	return nil
}

func (p *pool) take(asOf time.Time, g *plan.Group) {
	p.asOf, p.withdrawn = asOf, g == nil
	if p.withdrawn {
		p.pending, p.refused = plan.Autoscale{}, nil
	} else {
		p.group = *g
	}
	p.balance()
}

// attend sees to it that a pool's pending request is carried out. It needs the mutex.
func (s *Scaler) attend(ctx context.Context, p *pool) {
	switch {
	case isEmpty(p.pending):
	case p.working:
		select {
		case p.wake <- struct{}{}:
		default:
		}
	default:
		p.working = true
		s.workers.Go(func() { s.work(ctx, p) })
	}
}

// work makes one run after another until nothing is pending.
func (s *Scaler) work(ctx context.Context, p *pool) {
	var wait time.Duration
	var failingSince time.Time
	for {
		request, due := s.next(ctx, p)
		if !due {
			return
		}
		err := s.run(ctx, request, func(groups []plan.Group) {
			s.mu.Lock()
			defer s.mu.Unlock()
			// What it says of other pools may be old.
			p.sent = plan.Autoscale{}
			p.take(time.Now(), p.among(groups))
		})
		longest := longestRetry
		if errors.Is(err, cluster.ErrBusy) {
			longest, failingSince = longestBusyRetry, time.Time{}
		} else if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if again := s.conclude(p, err, !failingSince.IsZero() && time.Since(failingSince) >= retryLimit); !again {
			wait, failingSince = 0, time.Time{}
			continue
		}
		wait = min(max(2*wait, firstRetry), longest)
		select {
		case <-time.After(wait):
		case <-p.wake:
		case <-ctx.Done():
		}
	}
}

func (s *Scaler) next(ctx context.Context, p *pool) (request plan.Autoscale, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isEmpty(p.pending) || ctx.Err() != nil {
		p.working = false
		return request, false
	}
	p.running = true
	return p.send(), true
}

// conclude books the end of a run, and reports whether its request is to be sent again.
func (s *Scaler) conclude(p *pool, err error, timedOut bool) (again bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.running = false
	_, refused := errors.AsType[*plan.RefusedError](err)
	switch onRecord := isEmpty(p.sent); {
	case err == nil:
		p.sent, p.unfinished = plan.Autoscale{}, nil
	case onRecord:
		p.fail(faultOf(s.mask(err.Error())))
	case refused || timedOut:
		p.refuse(faultOf(s.mask(err.Error())))
	default:
		p.takeBack()
		return true
	}
	return false
}

// forget waits for the workers. What was known says nothing of the next time that this process is in charge.
func (s *Scaler) forget() {
	s.workers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pools = nil
}
