package pve

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// A config holds a VM's options as its file does.
type config map[string]string

func (c config) keys() []string { return slices.Sorted(maps.Keys(c)) }

func (c config) copyTo(row object, keys ...string) {
	for _, key := range keys {
		if value, ok := c[key]; ok {
			row[key] = value
		}
	}
}

func (c config) cpus() int {
	cores, _ := strconv.Atoi(cmp.Or(c["cores"], "1"))
	sockets, _ := strconv.Atoi(cmp.Or(c["sockets"], "1"))
	return cores * sockets
}

// memory is in bytes.
func (c config) memory() int64 {
	mib, _ := strconv.ParseInt(memoryFormat.read(cmp.Or(c["memory"], "512"))["current"], 10, 64)
	return mib << 20
}

func (c config) uuid() string {
	return cmp.Or(smbiosFormat.read(c["smbios1"])["uuid"], "00000000-0000-0000-0000-000000000000")
}

func (c config) hasAgent() bool { return isOn(agentFormat.read(c["agent"])["enabled"]) }

// A vm is a config file, and maybe a QEMU process.
type vm struct {
	id      int
	host    *host
	foreign bool
	// ha means that it is a resource of the HA manager.
	ha      bool
	config  config
	pending config
	// doomed lists the options whose removal is pending, and whether it is forced.
	doomed map[string]bool

	on      bool
	started time.Time
	// guest is nil unless something boots or runs.
	guest guest.Machine
	hung  bool
	// cds are the open CD images. The guest reads them without the server's mutex.
	cds atomic.Pointer[[][]byte]

	stats    object
	measured time.Time
}

func newVM(id int, h *host, c config) *vm {
	return &vm{id: id, host: h, config: c, pending: config{}, doomed: map[string]bool{}}
}

func (v *vm) path() string { return "/vms/" + strconv.Itoa(v.id) }

func (v *vm) name() string { return cmp.Or(v.config["name"], fmt.Sprintf("VM %d", v.id)) }

func (v *vm) digest() string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "%q %q %v", v.config, v.pending, v.doomed)))
}

func (v *vm) checkDigest(c *call) error {
	if digest := c.params["digest"]; digest != "" && digest != v.digest() {
		return die("checksum mismatch (file change by other user?)")
	}
	return nil
}

func (v *vm) checkLockKey() error {
	if lock := v.config["lock"]; lock != "" {
		return die("VM is locked (%s)", lock)
	}
	return nil
}

func missingVM(h *host, id int) error {
	return die("Configuration file 'nodes/%s/qemu-server/%d.conf' does not exist", h.name, id)
}

// vmOf returns the VM in a call's path.
func (s *Server) vmOf(c *call) (*vm, error) {
	id := c.int("vmid", 0)
	v := s.vms[id]
	if v == nil || v.host != c.host {
		return nil, missingVM(c.host, id)
	}
	s.running(v) // a guest that shut itself down has let pending values through
	return v, nil
}

// reading adapts a handler that looks at a VM.
func (s *Server) reading(handle func(*call, *vm) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		v, err := s.vmOf(c)
		if err != nil {
			return nil, err
		}
		return handle(c, v)
	}
}

// changing adapts a handler that changes a VM.
func (s *Server) changing(handle func(*call, *vm) (any, error)) func(*call) (any, error) {
	return s.reading(func(c *call, v *vm) (any, error) {
		if c.flag("skiplock") {
			return nil, badParam("skiplock", "Only root may use this option.")
		}
		s.noteTouch(c, v)
		return handle(c, v)
	})
}

// noteTouch records the attempt, since only luck would make it harmless.
func (s *Server) noteTouch(c *call, v *vm) {
	if v.foreign {
		s.opts.Violation(fmt.Sprintf("foreign VM %d (%s) was touched: %s", v.id, v.name(), c))
	}
}

func (s *Server) lockFileOf(id int) (func(), error) {
	file := fmt.Sprintf("/var/lock/qemu-server/lock-%d.conf", id)
	if unlock, ok := s.lock(file, s.opts.LockWait); ok {
		return unlock, nil
	}
	return nil, die("can't lock file '%s' - got timeout", file)
}

// lockVM takes the VM's file lock, and makes sure that it is still on its host.
func (s *Server) lockVM(v *vm, on *host) (func(), error) {
	if err := v.checkLockKey(); err != nil {
		return nil, err
	}
	unlock, err := s.lockFileOf(v.id)
	if err != nil {
		return nil, err
	}
	if s.vms[v.id] != v || v.host != on {
		unlock()
		return nil, missingVM(on, v.id)
	}
	return unlock, nil
}
