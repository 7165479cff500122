package qemu

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
	"github.com/kubectl-pools/kubectl-pools/test/lab/talos"
)

// A BareMachine boots from the network for as long as its disk is empty.
type BareMachine struct {
	*machine
	hardware guest.Hardware
}

// NewBareMachine returns a machine with an empty disk that is off.
func (h *Host) NewBareMachine(name string, hardware guest.Hardware) *BareMachine {
	return &BareMachine{h.newMachine(name, nil), hardware}
}

// Start powers the machine on, unless it runs.
func (b *BareMachine) Start() { b.PowerOn(b.hardware) }

// Await returns once the machine's API listens.
func (b *BareMachine) Await(ctx context.Context) error {
	dialer := net.Dialer{Timeout: time.Second}
	for b.Running() && kube.Sleep(ctx, time.Second) {
		if conn, err := dialer.DialContext(ctx, "tcp4", netip.AddrPortFrom(b.hardware.NICs[0].Lease.Addr(), constants.ApidPort).String()); err == nil {
			return conn.Close()
		}
	}
	return fmt.Errorf("%s does not answer; its console is in %s", b.name, b.dir)
}

// State returns the machine's state.
func (b *BareMachine) State() talos.BareState {
	b.mu.Lock()
	defer b.mu.Unlock()
	state := talos.BareState{
		Address: b.status.last, Configured: b.status.configured, Version: TalosVersion, Installs: b.status.installs, Resets: b.status.resets,
	}
	if state.Installs > 0 {
		state.SystemDisk = "/dev/sda"
	}
	return state
}
