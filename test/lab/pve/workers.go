package pve

import (
	"net/http"
)

// daemonWorkers is how many calls a host's pvedaemon serves at once.
const daemonWorkers = 3

// privilegedReads are the reads that pveproxy hands on to pvedaemon, as it does all writes.
var privilegedReads = whole(`GET (/cluster/status|/cluster/mapping/pci/\{id\}|/nodes/\{node\}/` +
	`(qemu|qemu/\{vmid\}/(agent/.*|status/current|migrate)|storage.*|sdn/.*|tasks/\{upid\}/.*))`)

// occupy passes the time that a call takes. If pvedaemon serves it, that and the handler take one of its workers,
// whether or not the client still waits.
func (s *Server) occupy(r *route, c *call) (release func()) {
	release = func() {}
	if r.method != http.MethodGet || privilegedReads.MatchString(r.pattern) {
		h := c.host
		if h == nil || r.local {
			h = s.entry()
		}
		s.unlocked(func() { h.workers <- struct{}{} })
		release = func() { <-h.workers }
	}
	if s.opts.Latency > 0 {
		s.sleep(s.opts.Latency)
	}
	return release
}
