package pve

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

const vmRoute = "/nodes/{node}/qemu/{vmid}"

func (s *Server) qemuRoutes() []route {
	return []route{
		{pattern: "GET /nodes/{node}/qemu", params: params{"full": boolean}, handle: s.listVMs},
		{pattern: "POST /nodes/{node}/qemu", handle: s.createVM, params: s.withOptions(params{
			"vmid": vmID.required(), "start": boolean, "pool": text, "storage": storageID, "import-working-storage": storageID, "bwlimit": natural,
		})},
		{pattern: "DELETE " + vmRoute, allow: s.on("/vms/{vmid}", "VM.Allocate"), handle: s.changing(s.deleteVM),
			params: params{}.with("purge destroy-unreferenced-disks skiplock", boolean)},
	}
}

func (s *Server) listVMs(c *call) (any, error) {
	var rows []object
	for _, v := range s.vms {
		if v.host == c.host && s.can(c, v.path(), "VM.Audit") {
			rows = append(rows, s.statusRow(v))
		}
	}
	return shuffled(rows), nil
}

func (s *Server) createVM(c *call) (any, error) {
	id, options := c.int("vmid", 0), s.optionsIn(c)
	if s.opts.Version < 9 && c.has("tags") {
		options["tags"] = c.params["tags"] // only an update tidies them
	}
	if err := s.needQuorum(); err != nil {
		return nil, err
	}
	if c.has("pool") && !s.accounts.pools[c.params["pool"]] {
		return nil, forbidden("pool '%s' does not exist", c.params["pool"])
	}
	if err := s.needOnVM(c, "VM.Allocate"); err != nil {
		return nil, err
	}
	if err := s.checkOptions(c, options); err != nil {
		return nil, err
	}
	if other := s.vms[id]; other != nil {
		return nil, die("unable to create VM %d - VM %[1]d already exists on node '%s'", id, other.host.name)
	}
	v := newVM(id, c.host, config{"lock": "create"})
	s.vms[id] = v

	return s.fork(c, c.host, "qmcreate", strconv.Itoa(id), func(*task) error {
		err := s.build(v, options)
		// Unlike the other options, tags are checked on the VM alone, which is not in its pool yet.
		if err == nil && c.has("tags") && s.opts.Version >= 9 {
			err = s.need(c, v.path(), "VM.Config.Options")
		}
		if err != nil {
			s.destroy(v, guest.Client, true)
			return die("unable to create VM %d - %v", id, err)
		}
		if c.has("pool") {
			s.accounts.poolOf[v.path()] = c.params["pool"]
		}
		if c.flag("start") {
			_, _ = s.forkOn(c, v, "qmstart", func(*task) error { return s.powerOn(v) }) // its failure is its own
		}
		return nil
	}).upid, nil
}

// checkOptions makes the checks that come before a task is started.
func (s *Server) checkOptions(c *call, options config) error {
	for _, key := range options.keys() {
		if err := s.mayConfigure(c, key, options[key]); err != nil {
			return err
		}
		if isDrive(key) {
			if err := s.checkDrive(c, key, options[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// build makes the disks, and only then writes the config.
func (s *Server) build(v *vm, options config) error {
	unlock, err := s.lockFileOf(v.id)
	if err != nil {
		return err
	}
	defer unlock()
	s.toil()
	for _, key := range options.keys() {
		switch {
		case options[key] == "":
			delete(options, key)
		case isDrive(key):
			if options[key], err = s.provideDrive(v, key, options[key]); err != nil {
				return err
			}
		}
	}
	v.config = withGenerated(options)
	return nil
}

// withGenerated fills in what the server chooses when it is not given.
func withGenerated(c config) config {
	c["smbios1"] = cmp.Or(c["smbios1"], "uuid="+uuid.NewString())
	c["boot"] = cmp.Or(c["boot"], defaultBoot(c))
	if c["vmgenid"] == "" || c["vmgenid"] == "1" {
		c["vmgenid"] = uuid.NewString()
	}
	c["meta"] = fmt.Sprintf("creation-qemu=10.1.2,ctime=%d", time.Now().Unix())
	return c
}

func (s *Server) deleteVM(c *call, v *vm) (any, error) {
	deletable := func() error {
		switch {
		case v.config["protection"] == "1":
			return die("can't remove VM %d - protection mode enabled", v.id)
		case v.ha && !c.flag("purge"):
			return die("unable to remove VM %d - used in HA resources and purge parameter not set.", v.id)
		case s.running(v):
			return die("VM %d is running - destroy failed", v.id)
		}
		return v.checkLockKey()
	}
	if err := deletable(); err != nil {
		return nil, err
	}
	return s.forkOn(c, v, "qmdestroy", func(*task) error {
		if err := deletable(); err != nil {
			return err
		}
		s.destroy(v, guest.Client, c.flag("destroy-unreferenced-disks"))
		return nil
	})
}

// destroy removes a stopped VM, its firewall and the disks that it owns, but no ISO.
func (s *Server) destroy(v *vm, by guest.Actor, unreferencedToo bool) {
	s.noteDataDisks(v)
	for _, key := range s.disksOf(v) {
		if unreferencedToo || v.config.refersTo(key) || v.pending.refersTo(key) {
			s.erase(key, by)
		}
	}
	delete(s.vms, v.id)
	delete(s.firewalls, v.id)
	delete(s.accounts.poolOf, v.path())
}

func (c config) refersTo(disk volumeKey) bool {
	for key, value := range c {
		if (isDrive(key) || family(key) == "unused") && fileOf(value) == disk.volid() {
			return true
		}
	}
	return false
}
