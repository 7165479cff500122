package pve

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// faults are those that last until Clear and belong to no one VM or host.
type faults struct {
	neverBoot   map[string]bool
	revoked     map[string]bool
	taskTime    time.Duration
	firewallOff bool
	warnings    bool
	// allocationTime is how long a storage's lock is held, and storageWait how long it is waited for.
	allocationTime, storageWait time.Duration
}

func noFaults() faults {
	return faults{neverBoot: map[string]bool{}, revoked: map[string]bool{}}
}

// Clear lifts every lasting fault. What was powered off, deleted or moved stays so.
func (s *Server) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Mend()
	s.faults = noFaults()
	if s.sdn.foreign[stagedVNet] && s.sdn.applied[stagedVNet] == nil {
		delete(s.sdn.staged, stagedVNet)
	}
	for _, h := range s.hosts {
		h.offline = h.off
	}
	for _, v := range s.vms {
		v.hang(false)
	}
}

func (v *vm) hang(hung bool) {
	if v.guest != nil && v.hung != hung {
		v.guest.Hang(hung)
	}
	v.hung = hung
}

// meddle acts on the VM with a name as its administrator would: under its lock, cutting a shutdown short.
func (s *Server) meddle(name string, act func(*vm) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found *vm
	for _, v := range s.vms {
		// Of namesakes, the client's is meant before a foreign one, and then the oldest id.
		if v.config["name"] == name && (found == nil || found.foreign && !v.foreign || found.foreign == v.foreign && v.id < found.id) {
			found = v
		}
	}
	if found == nil {
		return fmt.Errorf("no machine is named %q", name)
	}
	s.abortTasks(found, "qmshutdown")
	s.abortTasks(found, "qmreboot")
	unlock, err := s.lockVM(found, found.host)
	if err != nil {
		return err
	}
	defer unlock()
	return act(found)
}

// PowerOff pulls a VM's plug.
func (s *Server) PowerOff(name string) error {
	return s.meddle(name, func(v *vm) error {
		s.powerOff(v, guest.Fault)
		return nil
	})
}

// Hang leaves a VM running but silent until Clear.
func (s *Server) Hang(name string) error {
	return s.meddle(name, func(v *vm) error {
		v.hang(true)
		return nil
	})
}

// Delete removes a VM and its disks.
func (s *Server) Delete(name string) error {
	return s.meddle(name, func(v *vm) error {
		s.powerOff(v, guest.Fault)
		s.destroy(v, guest.Fault, true)
		return nil
	})
}

func (s *Server) knownHost(name string) (*host, error) {
	if h := s.hostNamed(name); h != nil {
		return h, nil
	}
	return nil, fmt.Errorf("no host is named %q: there are pve1, pve2 and pve3", name)
}

// Migrate moves a VM and its disks to a host, without stopping it.
func (s *Server) Migrate(name, to string) error {
	return s.meddle(name, func(v *vm) error {
		target, err := s.knownHost(to)
		if err != nil {
			return err
		}
		s.moveVM(v, target, slices.DeleteFunc(s.disksOf(v), func(key volumeKey) bool { return key.host != v.host }))
		return nil
	})
}

// AddForeignVM adds a running VM of somebody else's, with the lowest free id.
func (s *Server) AddForeignVM(name string) error {
	if dnsName.check(name) != "" {
		return fmt.Errorf("%q is not a DNS name, as a VM's name must be", name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v := newVM(s.freeID(), s.entry(), nil)
	disk, err := s.locate(v.host, fmt.Sprintf("local-lvm:vm-%d-disk-0", v.id))
	if err != nil {
		return err
	}
	s.volumes[disk] = &volume{owner: v.id, size: 32 << 30, created: time.Now()}
	v.config = withGenerated(config{
		"name": name, "cores": "2", "memory": "2048", "scsi0": disk.volid() + ",size=32G", "net0": rewriteNIC("virtio,bridge=" + dhcpBridge),
	})
	v.foreign, v.on, v.started = true, true, time.Now()
	s.vms[v.id] = v
	s.measure(v)
	return nil
}

// SetOffline cuts a host off from the cluster, or lets it back. Its VMs run on, which the API cannot tell.
func (s *Server) SetOffline(name string, offline bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.knownHost(name)
	if err != nil {
		return err
	}
	if h.off && !offline {
		return fmt.Errorf("%s is switched off\nhint: use host-power-on", name)
	}
	h.offline = offline
	return nil
}

// PowerOffHost pulls a host's plug, which stops its VMs. The HA manager does not recover them elsewhere.
func (s *Server) PowerOffHost(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.knownHost(name)
	if err != nil {
		return err
	}
	h.off, h.offline = true, true
	for _, v := range s.vmsOn(h) {
		s.abortTasks(v, "qmshutdown")
		s.abortTasks(v, "qmreboot")
		s.powerOff(v, guest.Fault)
	}
	return nil
}

// PowerOnHost boots a host that is off. Tasks of root's then start its VMs that have onboot.
func (s *Server) PowerOnHost(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.knownHost(name)
	if err != nil || !h.off {
		return err
	}
	h.off, h.offline, h.booted = false, false, time.Now()
	s.fork(&call{token: Token{ID: rootUser}}, h, "startall", "", func(t *task) error {
		for s.needQuorum() != nil && t.ctx.Err() == nil {
			s.sleep(s.opts.TaskTime)
		}
		for _, v := range s.vmsOn(h) {
			if v.config["onboot"] == "1" && !v.on {
				_, _ = s.start(&call{token: Token{ID: rootUser}}, v) // its failure is its own
			}
		}
		return nil
	})
	return nil
}

func (s *Server) vmsOn(h *host) []*vm {
	byID := slices.SortedFunc(maps.Values(s.vms), func(a, b *vm) int { return a.id - b.id })
	return slices.DeleteFunc(byID, func(v *vm) bool { return v.host != h })
}

// SetCPUModel gives a host another processor. Clear leaves it.
func (s *Server) SetCPUModel(name, model string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.knownHost(name)
	if err == nil {
		h.cpuModel = model
	}
	return err
}

// AttachDevice passes a pci or usb device of its host to a VM by address, which only root can.
func (s *Server) AttachDevice(name, bus string) error {
	stem, device := "hostpci", "0000:01:00.0"
	if bus == "usb" {
		stem, device = "usb", "host=1-2"
	} else if bus != "pci" {
		return fmt.Errorf("a device is on the bus pci or usb, not %q", bus)
	}
	return s.meddle(name, func(v *vm) error {
		n := 0
		for v.config[stem+strconv.Itoa(n)] != "" {
			n++
		}
		v.config[stem+strconv.Itoa(n)] = device
		return nil
	})
}

// NeverBoot makes any VM with this name hang when it is next powered on.
func (s *Server) NeverBoot(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults.neverBoot[name] = true
}

// Revoke takes a privilege from every token.
func (s *Server) Revoke(privilege string) error {
	if !slices.Contains(privilegesOf(s.opts.Version), privilege) {
		return fmt.Errorf("%q is not a Proxmox privilege, such as VM.Audit", privilege)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults.revoked[privilege] = true
	return nil
}

// SlowTasks sets how long a task takes.
func (s *Server) SlowTasks(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults.taskTime = d
}

// FirewallOff turns the datacenter's firewall off.
func (s *Server) FirewallOff() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults.firewallOff = true
}

// Warnings makes the tasks that succeed end in WARNINGS.
func (s *Server) Warnings() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults.warnings = true
}

// Contend slows allocations and shortens the wait for a storage's lock, so that the sixth in line times out.
func (s *Server) Contend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults.allocationTime, s.faults.storageWait = 200*time.Millisecond, 900*time.Millisecond
}

// csiOwner is the id, of no VM, under which a CSI driver keeps its volumes.
const csiOwner = 9999

// AttachVolume gives a VM somebody else's disk: a CSI driver's, or one allocated under the VM's own id.
func (s *Server) AttachVolume(name string, owned bool) error {
	return s.meddle(name, func(v *vm) error {
		id, vol := "shared", &volume{owner: csiOwner, foreign: true, size: 10 << 30, created: time.Now()}
		if owned {
			id, vol.owner = "local-lvm", v.id
		}
		st, err := s.storageNamed(id)
		if err != nil {
			return err
		}
		for n := 1; n <= 30; n++ {
			if key := fmt.Sprintf("scsi%d", n); v.config[key] == "" && v.pending[key] == "" {
				v.config[key] = s.addDisk(st, v.host, vol, "raw").volid() + ",size=" + formatSize(vol.size)
				return nil
			}
		}
		return fmt.Errorf("%s has no free SCSI slot", name)
	})
}
