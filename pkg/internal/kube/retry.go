package kube

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"
)

// outage is how long the API may be away, as it is while its address moves to another control plane.
const outage = 2 * time.Minute

// errStale is returned when the Node of a name belongs to another machine than the one meant.
var errStale = errors.New("the Node belongs to another machine")

// final reports whether the API has answered, so that asking again would change nothing.
func final(err error) bool {
	return errors.Is(err, errStale) || meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

// retry repeats a call through conflicts and short outages. An API server that has just started denies requests
// until it has read its roles, so a denial counts only when it lasts.
func retry(ctx context.Context, call func() error) error {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 100*time.Millisecond, 2*time.Second
	denials := 0
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := call()
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			denials++
			if denials > 5 {
				err = backoff.Permanent(err)
			}
		} else if final(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(outage))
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
		go func() {
			for ctx.Err() == nil {
				if w, err := start(ctx); err == nil {
					for range w.ResultChan() {
						signal()
					}
				}
				select {
				case <-ctx.Done():
				case <-time.After(500 * time.Millisecond):
				}
			}
		}()
	}
	go func() {
		ticker := time.NewTicker(5 * time.Second)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				signal()
			}
		}
	}()
	return changed
}
