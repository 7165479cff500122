package kube

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	kubewait "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// outage is how long the API may be away, as it is while its address moves to another control plane.
const outage = 2 * time.Minute

// errStale is returned when the Node of a name belongs to another machine than the one meant.
var errStale = errors.New("the Node belongs to another machine")

// final reports whether the API has answered, so that asking again would change nothing.
func final(err error) bool {
	return errors.Is(err, errStale) || meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsMethodNotSupported(err)
}

// retry repeats a call through conflicts and short outages. An API server that has just started denies requests
// until it has read its roles, so a denial counts only when it lasts.
func retry(ctx context.Context, call func() error) error {
	denials := 0
	err := wait.Retry(ctx, call, func(err error) bool {
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			denials++
			return denials <= 5
		}
		return !final(err)
	}, &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, MaxInterval: 2 * time.Second, Multiplier: 1.5, RandomizationFactor: 0.5,
	}, backoff.WithMaxElapsedTime(outage))
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx) // such as a lost lock
	}
	return err
}

// changes signals whenever one of the watches reports something, and every few seconds in case one has missed it.
func changes(ctx context.Context, watches ...func(context.Context) (watch.Interface, error)) <-chan struct{} {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for _, start := range watches {
		// Unlike a RetryWatcher, this needs no listing to start from, and outlasts a denial.
		go kubewait.UntilWithContext(ctx, func(ctx context.Context) {
			if w, err := start(ctx); err == nil {
				for range w.ResultChan() {
					signal()
				}
			}
		}, 500*time.Millisecond)
	}
	go func() {
		for wait.Pause(ctx, 5*time.Second) == nil {
			signal()
		}
	}()
	return changed
}
