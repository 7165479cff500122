// Package wait has the ways to wait: for a turn, for a fault to pass, and for work to end.
// Once the context ends, all but Sleep return its error and not its cause, which may be the fault of another request.
package wait

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"
)

// Turns limits how many callers work on a thing at once. The zero value is ready for use.
type Turns struct{ byKey sync.Map }

// Take waits until nobody else has the key.
func (t *Turns) Take(ctx context.Context, key string) (release func(), err error) {
	return t.Share(ctx, key, 1)
}

// Share waits until fewer than limit callers have the key. All callers of one key must give the same limit.
func (t *Turns) Share(ctx context.Context, key string, limit int64) (release func(), err error) {
	value, _ := t.byKey.LoadOrStore(key, semaphore.NewWeighted(limit))
	slots := value.(*semaphore.Weighted)
	if err := slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { slots.Release(1) }, nil
}

// Pause is a sleep that the context can end.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Sleep is Pause for a caller whose context says why it ended.
func Sleep(ctx context.Context, d time.Duration) error {
	if Pause(ctx, d) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// Retry repeats an attempt for as long as again accepts its error and the limits allow, and returns the last error.
func Retry(ctx context.Context, attempt func() error, again func(error) bool, pauses backoff.BackOff, limits ...backoff.RetryOption) error {
	// On its last try the library leaves its wrapper on the error, which would end a retry further out.
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		last = attempt()
		if last != nil && !again(last) {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}, append(limits, backoff.WithBackOff(pauses))...)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}

// A Pace is the first and the longest pause between two checks.
type Pace struct{ First, Longest time.Duration }

var errNotYet = errors.New("not yet")

// Poll checks quickly at first and then less often, until the check is done or fails. It returns late
// once the timeout has passed.
func (p Pace) Poll(ctx context.Context, timeout time.Duration, late error, check func() (done bool, err error)) error {
	err := Retry(ctx, func() error {
		done, err := check()
		if err == nil && !done {
			return errNotYet
		}
		return err
	}, func(err error) bool { return errors.Is(err, errNotYet) }, &backoff.ExponentialBackOff{
		InitialInterval: p.First, MaxInterval: p.Longest, Multiplier: 1.3, RandomizationFactor: 0.2,
	}, backoff.WithMaxElapsedTime(timeout))
	if errors.Is(err, errNotYet) {
		return late
	}
	return err
}
