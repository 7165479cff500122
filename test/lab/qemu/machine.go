package qemu

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

const diskFile = "disk.raw"

// A machine is a disk, and the QEMU that runs from it while it is on.
type machine struct {
	h         *Host
	name, dir string
	// image is nil for an empty disk. Such a machine boots from the network.
	image *guest.Image
	pause kube.Pause

	mu     sync.Mutex
	uuid   string
	status status
	// process is nil while the machine is off.
	process *process
	// ended is closed once the last process has let go of the disk.
	ended <-chan struct{}
}

var _ guest.PowerButton = (*machine)(nil)

func (m *machine) PowerOn(hardware guest.Hardware) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process != nil {
		return
	}
	ctx, end := context.WithCancel(m.h.ctx)
	p, previous, ended := &process{m: m, hardware: hardware, end: end, button: kube.NewAlarm()}, m.ended, make(chan struct{})
	m.process, m.ended, m.uuid = p, ended, hardware.UUID
	m.status.forgetBoot()
	m.h.spawn(func() {
		defer close(ended)
		defer end()
		if previous != nil {
			<-previous
		}
		if !m.pause.Wait(ctx) {
			return
		}
		if err := p.run(ctx); err != nil && ctx.Err() == nil {
			log.Printf("qemu: %s: %v; see %s", m.name, err, m.dir)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.process == p {
			m.process = nil
		}
	})
}

func (m *machine) PowerOff(by guest.Actor) { m.halt(by, guest.Stopped) }

func (m *machine) Destroy(by guest.Actor) {
	if ended := m.halt(by, guest.Destroyed); ended != nil {
		<-ended
	}
	_ = os.Remove(filepath.Join(m.dir, diskFile)) // It has none if it never booted.
}

func (m *machine) halt(by guest.Actor, how guest.Disruption) (ended <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if by == guest.Client {
		m.h.opts.Judge(m.name, m.uuid, how, m.live())
	}
	if m.process != nil {
		m.process.end()
		m.process = nil
	}
	return m.ended
}

func (m *machine) Shutdown(ctx context.Context) bool {
	m.mu.Lock()
	p, ended := m.process, m.ended
	m.mu.Unlock()
	if p == nil {
		return true
	}
	p.button.Ring()
	select {
	case <-ended:
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *machine) Running() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.process != nil
}

func (m *machine) Hang(hung bool) { m.pause.Set(hung) }

// Interfaces stands in for the guest agent, with the addresses that Talos has logged.
func (m *machine) Interfaces() ([]guest.Interface, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	links := m.status.interfaces()
	return links, m.live() && len(links) > 0 && m.image != nil && slices.Contains(m.image.Extensions, "siderolabs/qemu-guest-agent")
}

// live needs the lock.
func (m *machine) live() bool { return m.process != nil && !m.pause.Paused() }

func (m *machine) awaitsCD() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.awaitsCD
}

func (m *machine) forgetBoot() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.forgetBoot()
}

func (m *machine) readConsole(line string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if how := m.status.read(line); how != "" {
		m.h.opts.Judge(m.name, m.uuid, how, true)
	}
}
