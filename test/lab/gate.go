package main

import (
	"context"
	"strings"
	"sync"
)

// A gate stops one chosen write, so that a test can kill the client at exactly that point.
type gate struct {
	mu sync.Mutex
	// countdown is the number of writes up to and including the chosen one, or 0.
	countdown int
	// only is how the names of the writes that count begin.
	only  string
	after bool
	held  string
	// open is closed by clear.
	open chan struct{}
}

// hold chooses the n-th write from now, and whether it stops before or after it takes effect.
func (g *gate) hold(n int, after bool, only string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.countdown, g.after, g.only = n, after, only
	if g.open == nil {
		g.open = make(chan struct{})
	}
}

func (g *gate) clear() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open != nil {
		close(g.open)
	}
	g.countdown, g.held, g.open = 0, "", nil
}

// heldWrite names the write that was stopped, until clear, even if its client has gone since.
func (g *gate) heldWrite() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held
}

// write is called before a write, and its result after the write took effect.
// A caller whose ctx has ended when write returns must drop the request.
func (g *gate) write(ctx context.Context, what string) (served func()) {
	g.mu.Lock()
	counts := strings.HasPrefix(what, g.only)
	chosen, after, open := counts && g.countdown == 1, g.after, g.open
	if counts {
		g.countdown = max(g.countdown-1, 0)
	}
	g.mu.Unlock()

	wait := func() {
		g.mu.Lock()
		if g.open == open {
			g.held = what
		}
		g.mu.Unlock()
		select {
		case <-open:
		case <-ctx.Done():
		}
	}
	if chosen && after {
		return wait
	}
	if chosen {
		wait()
	}
	return func() {}
}
