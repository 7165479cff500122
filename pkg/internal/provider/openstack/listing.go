package openstack

import (
	"context"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/wait"
)

// listPage is for the listings that have no pages.
func listPage[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	page, err := pager.AllPages(ctx)
	if err != nil {
		return nil, err
	}
	return extract(page)
}

// The pause between two polls is a multiple of what the last one took, so that a busy cloud is asked less.
const (
	pauseFactor   = 8
	shortestPause = 250 * time.Millisecond
	longestPause  = 2 * time.Second
)

// A listing serves many callers with one call. Each gets an answer to a call that began after it asked.
type listing[T any] struct {
	list func(context.Context) (T, error)
	// turn is held for the time of a call.
	turn chan struct{}

	mu     sync.Mutex
	begun  int
	served int
	answer T
	due    time.Time
}

func newListing[T any](list func(context.Context) (T, error)) *listing[T] {
	return &listing[T]{list: list, turn: make(chan struct{}, 1)}
}

// fresh answers as soon as it can.
func (l *listing[T]) fresh(ctx context.Context) (T, error) { return l.get(ctx, false) }

// poll leaves a pause since the last call.
func (l *listing[T]) poll(ctx context.Context) (T, error) { return l.get(ctx, true) }

func (l *listing[T]) get(ctx context.Context, paced bool) (none T, err error) {
	l.mu.Lock()
	asked, due := l.begun, l.due
	l.mu.Unlock()
	if paced {
		if err := wait.Pause(ctx, time.Until(due)); err != nil {
			return none, err
		}
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.served > asked {
		return l.answer, nil
	}
	l.begun++
	l.mu.Unlock()
	began := time.Now()
	answer, err := l.list(ctx)
	l.mu.Lock()
	if err != nil {
		return none, err
	}
	l.served, l.answer = l.begun, answer
	l.due = time.Now().Add(min(max(pauseFactor*time.Since(began), shortestPause), longestPause))
	return answer, nil
}
