package pve

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (s *Server) migrationRoutes() []route {
	ps := params{"target": dnsName.required(), "bwlimit": natural, "migration_type": enum("secure insecure"), "migration_network": text}.
		with("online with-local-disks force", boolean)
	if s.opts.Version >= 9 {
		ps["with-conntrack-state"] = boolean
	}
	return []route{
		{pattern: "POST " + vmRoute + "/migrate", allow: s.on("/vms/{vmid}", "VM.Migrate"), params: ps, handle: s.changing(s.requestMigration)},
	}
}

// A migration is one attempt to move a VM to another host.
type migration struct {
	vm                       *vm
	target                   *host
	online, withDisks, force bool
}

const (
	needsOnline = "can't migrate running VM without --online"
	noTunnel    = "Can't connect to destination address using public key"
)

// requestMigration makes the few checks that come before the task. Whether the target is up is not among them.
func (s *Server) requestMigration(c *call, v *vm) (any, error) {
	name := c.params["target"]
	if name == v.host.name {
		return nil, badParam("target", "target is local node.")
	}
	if err := s.needQuorum(); err != nil {
		return nil, err
	}
	target := s.hostNamed(name)
	if target == nil || target.name != name {
		return nil, die("no such cluster node '%s'", name)
	}
	// Not even root's own tokens count as root.
	for _, key := range []string{"force", "migration_type", "migration_network"} {
		if value := c.params[key]; value != "" && value != "0" {
			return nil, badParam(key, "Only root may use this option.")
		}
	}
	if err := v.checkLockKey(); err != nil {
		return nil, err
	}
	if s.running(v) && !c.flag("online") {
		return nil, die(needsOnline)
	}
	m := migration{vm: v, target: target, online: s.running(v), withDisks: c.flag("with-local-disks")}
	for _, key := range v.config.keys() {
		if isDrive(key) {
			if err := s.checkStorage(m, fileOf(v.config[key])); err != nil {
				return nil, err
			}
		}
	}
	if v.ha {
		return s.askHAToMigrate(c, v, target), nil
	}
	return s.forkMigration(c, m), nil
}

// askHAToMigrate succeeds whatever becomes of the move, which is a later task of root's with options of its own.
func (s *Server) askHAToMigrate(c *call, v *vm, target *host) (upid string) {
	time.AfterFunc(haDelay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.vms[v.id] == v && v.host != target && !v.host.offline && !target.offline {
			s.forkMigration(&call{token: Token{ID: rootUser}}, migration{vm: v, target: target, online: true, withDisks: true, force: true})
		}
	})
	return s.fork(c, v.host, "hamigrate", strconv.Itoa(v.id), func(t *task) error {
		t.log = append(t.log, fmt.Sprintf("Requesting HA migration for VM %d to node %s", v.id, target.name))
		return nil
	}).upid
}

// A handoverError is a failure of QEMU's part of a live migration. The VM runs on where it was.
type handoverError struct{ error }

// forkMigration starts the task. Its exit status never gives the cause of a failure: only its log does.
func (s *Server) forkMigration(c *call, m migration) (upid string) {
	return s.fork(c, m.vm.host, "qmigrate", strconv.Itoa(m.vm.id), func(t *task) error {
		err := s.migrate(t, m)
		took := time.Time{}.Add(time.Since(t.started)).Format(time.TimeOnly)
		switch {
		case err == nil:
			t.note("migration finished successfully (duration %s)", took)
			return nil
		case errors.As(err, new(handoverError)):
			t.note("ERROR: online migrate failure - %v", err)
			t.note("ERROR: migration finished with problems (duration %s)", took)
			return die("migration problems")
		}
		t.note("ERROR: migration aborted (duration %s): %v", took, err)
		return die("migration aborted")
	}).upid
}

// note logs a line with the time before it, as migrations do.
func (t *task) note(format string, args ...any) {
	t.log = append(t.log, time.Now().Format(time.DateTime)+" "+fmt.Sprintf(format, args...))
}

func (s *Server) migrate(t *task, m migration) error {
	v, source := m.vm, t.host
	unlock, err := s.lockVM(v, source)
	if err != nil {
		return err
	}
	defer unlock()
	live := s.running(v)
	if err := s.prepareMigration(m, live); err != nil {
		return err
	}

	t.note("starting migration of VM %d to node '%s' (%s)", v.id, m.target.name, m.target.address)
	v.config["lock"] = "migrate"
	defer delete(v.config, "lock")
	disks, err := s.disksToMove(t, m, live)
	if err != nil {
		return err
	}
	s.toil()
	if source.offline || m.target.offline {
		return die(noTunnel)
	}
	if err := s.checkSpace(disks, m.target); err != nil {
		return err
	}
	if live {
		if err := s.checkHandover(t, m); err != nil {
			return handoverError{err}
		}
		// Proxmox does not compare the processors, and the guest crashes only after the task has succeeded.
		if kind := cpuFormat.read(v.config["cpu"])["cputype"]; (kind == "host" || kind == "max") && source.cpuModel != m.target.cpuModel {
			s.opts.Violation(fmt.Sprintf("VM %d (%s) with CPU type %s was migrated live from %s (%s) to %s (%s)",
				v.id, v.name(), kind, source.name, source.cpuModel, m.target.name, m.target.cpuModel))
		}
	}
	s.moveVM(v, m.target, disks)
	return nil
}

func (s *Server) prepareMigration(m migration, live bool) error {
	if live && !m.online {
		return die(needsOnline)
	}
	raw, mapped := m.vm.config.devices()
	if len(raw) > 0 && !m.force {
		return die("can't migrate VM which uses local devices: %s", strings.Join(raw, ", "))
	}
	var missing, named []string
	for _, key := range mapped {
		mapping := pciFormat.read(m.vm.config[key])["mapping"]
		named = append(named, key+":"+mapping)
		if mapping != gpuMapping || m.target.cards == 0 {
			missing = append(missing, key)
		}
	}
	switch {
	case len(missing) > 0:
		return die("can't migrate to '%s': missing mapped devices %s", m.target.name, strings.Join(missing, ", "))
	case live && len(named) > 0:
		return die("can't live migrate running VM which uses following mapped devices: %s", strings.Join(named, ", "))
	}
	for _, file := range slices.Sorted(maps.Keys(m.vm.files())) {
		if err := s.checkStorage(m, file); err != nil {
			return err
		}
	}
	if m.target.offline {
		return die(noTunnel)
	}
	return nil
}

// devices lists the options that pass a device of the host through, by its address or by a mapping.
func (c config) devices() (raw, mapped []string) {
	for _, key := range c.keys() {
		switch kind := family(key); {
		case kind == "hostpci" && pciFormat.read(c[key])["mapping"] != "":
			mapped = append(mapped, key)
		case kind == "hostpci", kind == "usb", kind == "serial" && c[key] != "socket":
			raw = append(raw, key)
		}
	}
	return raw, mapped
}

// A fileUse is how a VM refers to a volume: attached, unused or in a pending change.
type fileUse struct {
	how string
	cd  bool
}

// files lists what a VM's drives hold. A disk that no option names is not among them, and so stays behind.
func (v *vm) files() map[string]fileUse {
	uses := map[string]fileUse{}
	for key, value := range v.pending {
		if isDrive(key) {
			uses[fileOf(value)] = fileUse{"pending change", isCD(value)}
		}
	}
	for key, value := range v.config {
		if isDrive(key) {
			uses[fileOf(value)] = fileUse{"attached", isCD(value)}
		} else if family(key) == "unused" {
			uses[fileOf(value)] = fileUse{how: "unused"}
		}
	}
	delete(uses, "none")
	return uses
}

// checkStorage wants a volume's storage on both hosts, and fit for its content.
func (s *Server) checkStorage(m migration, volid string) error {
	if !hasMedium(volid) {
		return nil
	}
	if _, err := s.locate(m.vm.host, volid); err != nil {
		return err
	}
	key, err := s.locate(m.target, volid)
	if err == nil && !key.storage.holds(key.content()) {
		return die("%s: content type '%s' is not available on storage '%s'", volid, key.content(), key.storage.id)
	}
	return err
}

// disksToMove finds the local volumes, and logs each that cannot go.
func (s *Server) disksToMove(t *task, m migration, live bool) ([]volumeKey, error) {
	var disks []volumeKey
	var problems []string
	files := m.vm.files()
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if file == "cdrom" {
			problems = append(problems, "can't migrate local cdrom drive")
			continue
		}
		key, err := s.locate(m.vm.host, file)
		if err != nil {
			return nil, err
		}
		if key.storage.shared {
			continue
		}
		use, vol := files[file], s.volumes[key]
		t.note("found local disk '%s' (%s)", file, use.how)
		var problem string
		// The missing option hides any other problem of the same volume.
		switch {
		case live && use.how == "attached" && !m.withDisks:
			problem = "can't live migrate attached local disks without with-local-disks option"
		case vol == nil:
			problem = fmt.Sprintf("unable to determine size for volume '%s'", file)
		case use.cd:
			problem = "local cdrom image"
		case vol.owner != m.vm.id:
			problem = fmt.Sprintf("owned by other VM (owner = VM %d)", vol.owner)
		default:
			disks = append(disks, key)
			continue
		}
		problems = append(problems, fmt.Sprintf("can't migrate local disk '%s': %s", file, problem))
	}
	for _, problem := range problems {
		t.note("%s", problem)
	}
	if len(problems) > 0 {
		return nil, die("Problem found while scanning volumes - can't migrate VM - check log")
	}
	return disks, nil
}

// checkSpace also notices a disk that was deleted while it was being copied.
func (s *Server) checkSpace(disks []volumeKey, target *host) error {
	needed := map[*storage]int64{}
	for _, key := range disks {
		if s.volumes[key] == nil {
			return die("volume '%s' does not exist", key.volid())
		}
		needed[key.storage] += s.volumes[key].size
		if s.spaceUsed(key.storage, target)+needed[key.storage] > storageSize {
			return die("not enough space on storage '%s'", key.storage.id)
		}
	}
	return nil
}

// checkHandover finds what keeps a second QEMU process on the target from taking over.
func (s *Server) checkHandover(t *task, m migration) error {
	v := m.vm
	if !s.running(v) {
		return die("VM %d not running", v.id)
	}
	var err error
	if raw, _ := v.config.devices(); len(raw) > 0 || s.memoryUsed(m.target)+v.config.memory() > hostMemory {
		err = die("start failed: QEMU exited with code 1")
	}
	for _, key := range v.config.members("net") {
		if err == nil {
			err = m.target.plug(key, v.config[key])
		}
	}
	if err != nil {
		t.note("[%s] %v", m.target.name, err)
		return die("remote command failed with exit code 255")
	}
	return nil
}

// moveVM leaves the guest alone, so that it notices nothing. A disk whose name is taken on the target gets a free one.
func (s *Server) moveVM(v *vm, target *host, disks []volumeKey) {
	clashing := map[volumeKey]*volume{}
	for _, key := range disks {
		vol := s.volumes[key]
		delete(s.volumes, key)
		if to := key.storage.key(target, key.name); s.volumes[to] == nil {
			s.volumes[to] = vol
		} else {
			clashing[key] = vol
		}
	}
	for key, vol := range clashing {
		renamed := s.addDisk(key.storage, target, vol, key.format()).volid()
		for _, options := range []config{v.config, v.pending} {
			for option, value := range options {
				if (isDrive(option) || family(option) == "unused") && fileOf(value) == key.volid() {
					options[option] = strings.Replace(value, key.volid(), renamed, 1)
				}
			}
		}
	}
	v.host = target
}
