package proxmox

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// retryRead repeats a read for a few seconds. A fault that outlasts them is no longer a passing one, so
// that an operation around the read does not multiply the wait.
func retryRead(ctx context.Context, read func() error) error {
	err := wait.Retry(ctx, read, isPassing, &backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.3,
	}, backoff.WithMaxTries(12), backoff.WithMaxElapsedTime(time.Minute))
	if f, ok := errors.AsType[*fault](err); ok {
		f.passing = false
	}
	return err
}

// retryOperation starts an operation again when it met a passing fault, a busy lock or a VM that changed
// under it. The operation must work out anew what is left to do.
func retryOperation(ctx context.Context, operation func() error) error {
	return wait.Retry(ctx, operation, func(err error) bool {
		return isPassing(err) || errors.Is(err, errChanged) ||
			says(err, msgFileLock, msgClusterLock, msgLocked, msgStaleDigest, msgNoConfig, msgHidden, msgIDTaken,
				msgAlreadyRunning, msgStillRunning, msgFileExists)
	}, &backoff.ExponentialBackOff{
		InitialInterval: 25 * time.Millisecond, MaxInterval: 3 * time.Second, Multiplier: 1.7, RandomizationFactor: 0.5,
	}, backoff.WithMaxTries(20))
}

var pace = wait.Pace{First: 25 * time.Millisecond, Longest: 750 * time.Millisecond}
