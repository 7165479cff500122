package pve

import (
	"maps"
	"strconv"
	"time"
)

// haDelay stands for the rounds of the HA manager and of the host's agent, which take 10 s each.
const haDelay = 500 * time.Millisecond

// AddToHA makes a VM a resource of the HA manager.
func (s *Server) AddToHA(name string) error {
	return s.meddle(name, func(v *vm) error {
		v.ha = true
		return nil
	})
}

// viaHA wraps a handler. For a resource of the HA manager the caller's task only hands the request on, and root
// carries it out later.
func (s *Server) viaHA(kind string, handle func(*call, *vm) (any, error)) func(*call, *vm) (any, error) {
	return func(c *call, v *vm) (any, error) {
		if !v.ha {
			return handle(c, v)
		}
		if c.flag("overrule-shutdown") {
			return nil, badParam("overrule-shutdown", "Not applicable for HA resources.")
		}
		asRoot := &call{token: Token{ID: rootUser}, host: c.host, params: maps.Clone(c.params)}
		asRoot.params["forceStop"] = "1"
		time.AfterFunc(haDelay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			_, _ = handle(asRoot, v) // its failure is its own
		})
		return s.fork(c, v.host, kind, strconv.Itoa(v.id), func(*task) error { return nil }).upid, nil
	}
}
