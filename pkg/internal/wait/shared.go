package wait

import (
	"context"
	"sync/atomic"
	"time"
)

// The pause between two polls is a multiple of what the last one took, so that a busy server is asked less.
const (
	pauseFactor  = 8
	longestPause = 2 * time.Second
)

// A Shared read serves many callers with one call. Each gets the outcome of a call that began after it asked,
// and must not change it.
type Shared[T any] struct {
	read          func(context.Context) (T, error)
	shortestPause time.Duration
	// turn is held for the time of a call.
	turn chan struct{}

	// begun counts the calls. The rest is the outcome of the last, for whoever has the turn.
	begun  atomic.Int64
	served int64
	answer T
	err    error
	due    time.Time
}

// NewShared returns a read whose polls are at least shortestPause apart.
func NewShared[T any](shortestPause time.Duration, read func(context.Context) (T, error)) *Shared[T] {
	return &Shared[T]{read: read, shortestPause: shortestPause, turn: make(chan struct{}, 1)}
}

// Fresh answers as soon as it can.
func (s *Shared[T]) Fresh(ctx context.Context) (T, error) { return s.get(ctx, false) }

// Poll leaves a pause since the last call.
func (s *Shared[T]) Poll(ctx context.Context) (T, error) { return s.get(ctx, true) }

func (s *Shared[T]) get(ctx context.Context, paced bool) (none T, err error) {
	asked := s.begun.Load()
	for {
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			return none, ctx.Err()
		}
		pause := time.Until(s.due)
		if s.served > asked || !paced || pause <= 0 {
			break
		}
		<-s.turn
		if err := Pause(ctx, pause); err != nil {
			return none, err
		}
	}
	defer func() { <-s.turn }()
	if s.served > asked {
		return s.answer, s.err
	}
	call, began := s.begun.Add(1), time.Now()
	answer, err := s.read(ctx)
	// That this caller has given up says nothing to the others.
	if ctx.Err() == nil {
		s.served, s.answer, s.err = call, answer, err
		s.due = time.Now().Add(min(max(pauseFactor*time.Since(began), s.shortestPause), longestPause))
	}
	return answer, err
}
