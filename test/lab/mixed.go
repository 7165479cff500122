package main

import (
	"context"
	"sync"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/talos"
)

// A mixedWorld has control planes of one kind, and workers of another.
type mixedWorld struct{ controlPlanes, workers guest.World }

func (w mixedWorld) NewMachine(name string, image guest.Image) guest.Machine {
	return &mixedMachine{world: w, name: name, image: image}
}

// A mixedMachine learns its kind at its first start, from the config in its drive. Its hypervisor starts it before
// asking anything of it but Hang.
type mixedMachine struct {
	guest.Machine
	world mixedWorld
	name  string
	image guest.Image

	mu   sync.Mutex
	hung bool
}

func (m *mixedMachine) PowerOn(hardware guest.Hardware) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Machine == nil {
		world := m.world.workers
		if talos.SeedsControlPlane(hardware.CDs()) {
			world = m.world.controlPlanes
		}
		m.Machine = world.NewMachine(m.name, m.image)
		m.Machine.Hang(m.hung)
	}
	m.Machine.PowerOn(hardware)
}

func (m *mixedMachine) Hang(hung bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hung = hung; m.Machine != nil {
		m.Machine.Hang(hung)
	}
}

func (m *mixedMachine) Shutdown(ctx context.Context) bool {
	if button, ok := m.Machine.(guest.PowerButton); ok {
		return button.Shutdown(ctx)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.hung {
		m.PowerOff(guest.Client)
	}
	return !m.hung
}
