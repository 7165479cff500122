package pve

import (
	"log"
	"net/http"
)

// A mishap is one way in which a request fails for no reason of its own.
type mishap struct {
	// after means that the request took effect first.
	after bool
	// status 0 drops the connection.
	status int
}

var mishaps = []mishap{
	{false, http.StatusInternalServerError}, {false, statusNoConnection}, {false, statusBrokenOff}, {false, 0},
	{true, http.StatusInternalServerError}, {true, statusBrokenOff}, {true, 0},
}

// drawMishap returns nil for a request that is to go well.
func (s *Server) drawMishap() *mishap {
	if way, fails := s.Draw(len(mishaps)); fails {
		return &mishaps[way]
	}
	return nil
}

func (s *Server) strike(w http.ResponseWriter, c *call, m *mishap) {
	log.Printf("proxmox: %s: failed on purpose (status %d, took effect: %t)", c, m.status, m.after)
	switch m.status {
	case http.StatusInternalServerError:
		s.writeError(w, die("got timeout"))
	case statusNoConnection:
		s.writeError(w, unreachable())
	case statusBrokenOff:
		s.writeError(w, &apiError{status: statusBrokenOff, message: "Connection timed out", bare: true})
	default:
		hangUp()
	}
}
