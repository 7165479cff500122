package pve

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func (s *Server) configRoutes() []route {
	audit := s.on("/vms/{vmid}", "VM.Audit")
	change := s.on("/vms/{vmid}", "VM.Config.Disk", "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Memory",
		"VM.Config.Network", "VM.Config.HWType", "VM.Config.Options", "VM.Config.Cloudinit")
	update := s.withOptions(params{
		"delete": listOf(configID), "revert": listOf(configID), "force": boolean.requires("delete"), "digest": textUpTo(40), "skiplock": boolean,
	})
	return []route{
		{pattern: "GET " + vmRoute + "/config", allow: audit, params: params{"current": boolean}, handle: s.reading(s.getConfig)},
		{pattern: "GET " + vmRoute + "/pending", allow: audit, handle: s.reading(s.getPending)},
		{pattern: "PUT " + vmRoute + "/config", allow: change, params: update, handle: s.changing(s.putConfig)},
		{pattern: "POST " + vmRoute + "/config", allow: change, handle: s.changing(s.postConfig),
			params: update.with("background_delay", integer(1, 30)).with("import-working-storage", storageID)},
	}
}

func (s *Server) typed(key, value string) any {
	if n, err := strconv.Atoi(value); err == nil && s.options[key].numeric {
		return json.Number(strconv.Itoa(n))
	}
	return value
}

// wanted is the config as though nothing were pending.
func (v *vm) wanted() config {
	merged := maps.Clone(v.config)
	maps.Copy(merged, v.pending)
	for key := range v.doomed {
		delete(merged, key)
	}
	return merged
}

func (s *Server) getConfig(c *call, v *vm) (any, error) {
	values := v.config
	if !c.flag("current") {
		values = v.wanted()
	}
	answer := object{"digest": v.digest()}
	for key, value := range values {
		answer[key] = s.typed(key, value)
	}
	return answer, nil
}

func (s *Server) getPending(_ *call, v *vm) (any, error) {
	all := maps.Clone(v.config)
	maps.Copy(all, v.pending)
	rows := []object{{"key": "digest", "value": v.digest()}}
	for key := range all {
		row := object{"key": key}
		if value, ok := v.config[key]; ok {
			row["value"] = s.typed(key, value)
		}
		if value, ok := v.pending[key]; ok {
			row["pending"] = s.typed(key, value)
		}
		if forced, ok := v.doomed[key]; ok {
			row["delete"] = 1 + bit(forced)
		}
		rows = append(rows, row)
	}
	return shuffled(rows), nil
}

func (s *Server) putConfig(c *call, v *vm) (any, error) {
	options, unlock, err := s.beginUpdate(c, v)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return nil, s.update(c, v, options)
}

func (s *Server) postConfig(c *call, v *vm) (any, error) {
	options, unlock, err := s.beginUpdate(c, v)
	if err != nil {
		return nil, err
	}
	return s.answerWithin(s.fork(c, v.host, "qmconfig", strconv.Itoa(v.id), func(*task) error {
		defer unlock()
		s.toil()
		return s.update(c, v, options)
	}), c.int("background_delay", 0))
}

// beginUpdate checks an update and takes the VM's lock for it.
func (s *Server) beginUpdate(c *call, v *vm) (config, func(), error) {
	options := s.optionsIn(c)
	if len(options) == 0 && c.params["delete"] == "" && c.params["revert"] == "" {
		return nil, nil, die("no options specified")
	}
	for _, verb := range []string{"delete", "revert"} {
		for _, key := range splitList(c.params[verb]) {
			if _, known := s.options[key]; !known {
				return nil, nil, badParam(verb, "unknown option '%s'", key)
			}
			if c.has(key) {
				return nil, nil, badParam(verb, "you can't use '-%s' and '-%s %[1]s' at the same time", key, verb)
			}
			if value := cmp.Or(v.pending[key], v.config[key]); value != "" {
				if err := s.mayConfigure(c, key, value); err != nil {
					return nil, nil, err
				}
			}
		}
	}
	if err := s.checkOptions(c, options); err != nil {
		return nil, nil, err
	}
	unlock, err := s.lockVM(v, c.host)
	if err != nil {
		return nil, nil, err
	}
	if err := v.checkDigest(c); err != nil {
		unlock()
		return nil, nil, err
	}
	return options, unlock, nil
}

// update is not atomic: what was staged before a failure stays.
func (s *Server) update(c *call, v *vm, options config) error {
	defer s.applyPending(v)
	for _, key := range splitList(c.params["revert"]) {
		delete(v.pending, key)
		delete(v.doomed, key)
	}
	for _, key := range splitList(c.params["delete"]) {
		if err := s.stageRemoval(v, key, c.flag("force")); err != nil {
			return err
		}
	}
	for _, key := range options.keys() {
		if err := s.stage(v, key, options[key], !c.has("boot")); err != nil {
			return err
		}
	}
	return nil
}

// checkDetach refuses to take a disk from a protected VM, or from under a running guest.
func (s *Server) checkDetach(v *vm, key string) error {
	vol := s.diskIn(v, key)
	switch {
	case vol == nil:
		return nil
	case v.config["protection"] == "1":
		return die("can't remove drive '%s' - protection mode enabled", key)
	case s.running(v) && vol.guest != nil && vol.guest == v.guest:
		return badParam(key, "hotplug problem - error on hot-unplugging device '%s' - still busy in guest?", key)
	}
	return nil
}

func (s *Server) stageRemoval(v *vm, key string, force bool) error {
	if err := s.checkDetach(v, key); err != nil {
		return err
	}
	delete(v.pending, key)
	if _, ok := v.config[key]; ok {
		v.doomed[key] = force
	}
	if order := bootOrder(v.wanted()["boot"]); slices.Contains(order, key) {
		v.pending["boot"] = bootOption(slices.DeleteFunc(order, func(device string) bool { return device == key }))
	}
	return nil
}

func (s *Server) stage(v *vm, key, value string, extendBoot bool) (err error) {
	if value == "" {
		return s.stageRemoval(v, key, false)
	}
	if isDrive(key) {
		if fileOf(value) != fileOf(v.config[key]) {
			if err := s.checkDetach(v, key); err != nil {
				return err
			}
		}
		if value, err = s.provideDrive(v, key, value); err != nil {
			return err
		}
		order := bootOrder(v.wanted()["boot"])
		if extendBoot && isCD(value) && len(order) > 0 && !slices.Contains(order, key) {
			v.pending["boot"] = bootOption(append(order, key))
		}
	}
	delete(v.doomed, key)
	if family(key) == "net" && s.running(v) {
		if err := v.host.plug(key, value); err != nil {
			return badParam(key, "hotplug problem - %v", err)
		}
	}
	v.pending[key] = value
	return nil
}

// changesLive reports whether a running VM takes a value at once.
func (s *Server) changesLive(key, old, value string) bool {
	if !isDrive(key) || old == "" {
		return s.options[key].live
	}
	if isCD(old) && isCD(value) {
		return true
	}
	if fileOf(old) != fileOf(value) {
		return s.options[key].live
	}
	before, after := driveFormat.read(old), driveFormat.read(value)
	return !slices.ContainsFunc(strings.Fields("aio cache discard iothread ssd"), func(k string) bool { return before[k] != after[k] })
}

// applyPending applies all that is pending on a stopped VM, and what it can on a running one.
func (s *Server) applyPending(v *vm) {
	var erased []volumeKey
	for key, force := range v.doomed {
		if v.on && !s.options[key].live {
			continue
		}
		if disk, owned := s.ownedDisk(v, key); owned && (force || family(key) == "unused") {
			erased = append(erased, disk)
		} else {
			s.detach(v, key)
		}
		delete(v.config, key)
		delete(v.doomed, key)
	}
	for _, key := range v.pending.keys() {
		old, value := v.config[key], v.pending[key]
		if v.on && old != value && !s.changesLive(key, old, value) {
			continue
		}
		if isDrive(key) && fileOf(old) != fileOf(value) {
			s.detach(v, key)
			maps.DeleteFunc(v.config, func(k, file string) bool { return family(k) == "unused" && file == fileOf(value) })
		}
		v.config[key] = value
		delete(v.pending, key)
		if v.on && isDrive(key) && (isCD(old) || isCD(value)) {
			s.openCDs(v)
		}
	}
	for _, disk := range erased {
		s.erase(disk, guest.Client)
	}
}
