// Package flaky holds the faults of the way to a provider's API.
package flaky

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A Link decides the fate of requests. The zero value lets all through.
type Link struct {
	mu          sync.Mutex
	failPercent int
	dice        *rand.Rand
	// silence is closed when it ends.
	silence chan struct{}
}

// StaySilent blocks while the link is silent, and reports whether it was.
func (l *Link) StaySilent(ctx context.Context) bool {
	l.mu.Lock()
	silence := l.silence
	l.mu.Unlock()
	if silence == nil {
		return false
	}
	select {
	case <-silence:
	case <-ctx.Done():
	}
	return true
}

// Delay holds a request up, and reports whether its client has waited.
func (l *Link) Delay(ctx context.Context, latency time.Duration) bool {
	l.StaySilent(ctx)
	select {
	case <-time.After(latency):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Draw reports whether a request is to fail, and in which of so many ways.
func (l *Link) Draw(ways int) (way int, fails bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failPercent == 0 || l.dice.IntN(100) >= l.failPercent {
		return 0, false
	}
	return l.dice.IntN(ways), true
}

// Fails reports whether a request is to fail before or after it takes effect.
func (l *Link) Fails() (before, after bool) {
	way, fails := l.Draw(2)
	return fails && way == 0, fails && way == 1
}

// FailRequests fails a share of all requests, some before and some after they took effect.
func (l *Link) FailRequests(percent int, seed uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failPercent, l.dice = percent, rand.New(rand.NewPCG(seed, 0))
}

// Silence accepts requests and never answers them.
func (l *Link) Silence() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silence == nil {
		l.silence = make(chan struct{})
	}
}

// Mend lifts both faults.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silence != nil {
		close(l.silence)
	}
	l.failPercent, l.silence = 0, nil
}
