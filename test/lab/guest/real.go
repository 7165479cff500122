package guest

import (
	"context"
	"net/netip"
)

// IsolatedNet is the network of a lab with real nodes, which has a network namespace to itself.
// The range is reserved for tests, so a command that is run outside the namespace by mistake reaches nobody's servers.
var IsolatedNet = netip.MustParsePrefix("198.18.0.0/16")

// A PowerButton is on a Machine whose guest takes time to shut down.
type PowerButton interface {
	// Shutdown asks the guest to switch the machine off, and reports whether it did before ctx ended.
	Shutdown(ctx context.Context) bool
}

// A Disruption is what a client does to a machine.
type Disruption string

// The disruptions.
const (
	Stopped   Disruption = "stopped"
	Rebooted  Disruption = "rebooted"
	Wiped     Disruption = "wiped"
	Destroyed Disruption = "destroyed"
)
