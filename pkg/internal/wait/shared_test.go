package wait

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowCounter returns a read that takes a second, and answers with the number of its call.
func slowCounter(fault error) *Shared[int64] {
	var calls atomic.Int64
	return NewShared(0, func(ctx context.Context) (int64, error) {
		return calls.Add(1), errors.Join(Pause(ctx, time.Second), fault)
	})
}

func TestSharedServesLatecomersWithOneNewCall(t *testing.T) {
	for _, fault := range []error{nil, errors.New("down")} {
		synctest.Test(t, func(t *testing.T) {
			s := slowCounter(fault)
			var callers sync.WaitGroup
			expect := func(want int64) {
				callers.Go(func() {
					if got, err := s.Poll(t.Context()); got != want || !errors.Is(err, fault) {
						t.Errorf("got call %d and %v, want call %d and %v", got, err, want, fault)
					}
				})
			}
			began := time.Now()
			expect(1)
			synctest.Wait()
			// The first call is under way, and may have missed what these have just changed.
			for range 100 {
				expect(2)
			}
			callers.Wait()
			if took := time.Since(began); took != 2*time.Second+longestPause {
				t.Errorf("it took %s, want two calls and a pause", took)
			}
		})
	}
}

func TestSharedKeepsACancellationToItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := slowCounter(nil)
		var callers sync.WaitGroup
		callers.Go(func() { _, _ = s.Fresh(t.Context()) })
		synctest.Wait()
		// It gets the second turn, and gives up in the middle of its call.
		impatient, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		callers.Go(func() { _, _ = s.Fresh(impatient) })
		synctest.Wait()
		if got, err := s.Fresh(t.Context()); got != 3 || err != nil {
			t.Errorf("got call %d and %v, want call 3", got, err)
		}
		callers.Wait()
	})
}
