package cloud

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// Create makes one thing, although an answer may be lost: after a passing fault it asks find whether the
// thing was made all the same, and only otherwise tries again. A create that the service finishes later
// than that leaves a twin, which carries the same mark.
func Create[T any](ctx context.Context, create func() (T, error), find func() (thing T, found bool, err error)) (T, error) {
	var thing T
	tried := false
	err := Retry(ctx, func() (err error) {
		if tried {
			var found bool
			if thing, found, err = find(); found || err != nil {
				return err
			}
		}
		tried = true
		thing, err = create()
		return err
	})
	return thing, err
}

// Retry starts an operation again after a passing fault. The operation must work out anew what is left to do.
func Retry(ctx context.Context, operation func() error) error {
	err := wait.Retry(ctx, operation, IsPassing, &backoff.ExponentialBackOff{
		InitialInterval: 500 * time.Millisecond, MaxInterval: 4 * time.Second, Multiplier: 1.5, RandomizationFactor: 0.3,
	}, backoff.WithMaxTries(7), backoff.WithMaxElapsedTime(0))
	// A fault that outlasts the tries is no longer a passing one, so that retries further out do not multiply the wait.
	if e, ok := errors.AsType[*Error](err); ok && e.passing {
		e.passing = false
	}
	return err
}

// Poll is [wait.Pace.Poll] at a pace that suits OpenStack.
func Poll(ctx context.Context, timeout time.Duration, late error, check func() (done bool, err error)) error {
	return wait.Pace{First: 100 * time.Millisecond, Longest: 2 * time.Second}.Poll(ctx, timeout, late, check)
}
