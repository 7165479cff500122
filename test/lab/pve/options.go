package pve

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// An option is one key of a VM's config.
type option struct {
	param
	// privilege is needed on the VM to set it. Without one, only root may.
	privilege string
	// live options change on a running VM. The others stay pending.
	live bool
	// rewrite turns what was sent into what is stored.
	rewrite func(string) string
}

const (
	uuidExpr  = `[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}`
	nicModels = "virtio e1000 e1000e rtl8139 vmxnet3"
	// oldCPUs are the models below x86-64-v2, on which Talos halts.
	oldCPUs = `kvm32|kvm64|qemu32|qemu64|486|pentium[23]?|athlon|phenom|coreduo|core2duo|Conroe|Penryn|Opteron_G[123]`
	newCPUs = `host|max|x86-64-v(2|2-AES|3|4)|Opteron_G[45]|(EPYC|Nehalem|Westmere|SandyBridge|IvyBridge|Haswell|Broadwell|` +
		`Skylake|Cascadelake|Cooperlake|Icelake|SapphireRapids|GraniteRapids|custom)(-[\w-]+)?`
)

// Where the API has a boolean, a property string also takes it in words.
var toggle = pattern(`(?i)[01]|on|off|yes|no|true|false`)

func isOn(value string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(value))
}

var (
	agentFormat = propertyFormat{main: "enabled", keys: params{"type": enum("virtio isa")}.
			with("enabled freeze-fs freeze-fs-on-backup fstrim_cloned_disks", toggle)}
	bootFormat = propertyFormat{main: "legacy", keys: params{
		"legacy": pattern(`[acdn]{1,4}`),
		"order":  listOf(format(`(ide|sata|scsi|virtio|net|hostpci|usb)\d+`, "invalid boot device")),
	}}
	cpuFormat = propertyFormat{main: "cputype", keys: params{
		"cputype": format(oldCPUs+"|"+newCPUs, "Built-in cputype is not defined (missing 'custom-' prefix?)"),
		"hidden":  toggle,
	}.with("flags hv-vendor-id phys-bits guest-phys-bits reported-model level", text)}
	machineFormat = propertyFormat{main: "type", keys: params{
		"type":   pattern(`pc|q35|pc(-i440fx|-q35)?-\d+(\.\d+)+(\+pve\d+)?`),
		"viommu": enum("intel virtio"),
	}}
	memoryFormat = propertyFormat{main: "current", keys: params{"current": integer(16, unbounded).required()}}
	smbiosFormat = propertyFormat{keys: params{"uuid": pattern(uuidExpr), "base64": toggle}.
			with("serial manufacturer product version sku family", pattern(`[A-Za-z0-9+/]+={0,2}`))}
	pciFormat = propertyFormat{main: "host", keys: params{"mapping": configID}.
			with("pcie rombar x-vga legacy-igd", toggle).
			with("host romfile mdev vendor-id device-id sub-vendor-id sub-device-id driver", text)}
	nicFormat = propertyFormat{main: "model", unalias: unaliasModel, keys: params{
		"model":   enum(nicModels).required(),
		"macaddr": format(`(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}`, "value does not look like a valid unicast MAC address"),
		"bridge":  pattern(`[-_.\w]+`),
		"tag":     integer(1, 4094),
		"mtu":     integer(1, 65520),
		"queues":  integer(0, 64),
		"rate":    decimal,
		"trunks":  text,
	}.with("firewall link_down", toggle)}

	driveKeys = params{
		"file":        text.required(),
		"import-from": text,
		"format":      enum("raw qcow2 vmdk"),
		"size":        pattern(`\d+(\.\d+)?[KMGT]?`),
	}
	diskKeys = driveKeys.with("media", enum("cdrom disk")).
			with("aio", enum("native threads io_uring")).
			with("cache", enum("none writethrough writeback unsafe directsync")).
			with("discard", enum("ignore on")).
			with("backup detect_zeroes replicate shared snapshot", toggle).
			with("iops iops_rd iops_wr mbps mbps_rd mbps_wr", decimal).
			with("serial", textUpTo(60))
	// driveFormat reads any drive. The keys that a bus takes are checked by its option.
	driveFormat = driveOf(nil)
)

func driveOf(keys params) propertyFormat {
	return propertyFormat{main: "file", keys: keys, unalias: func(p properties) {
		if file, ok := p["volume"]; ok {
			p["file"] = file
			delete(p, "volume")
		}
	}}
}

// unaliasModel reads "virtio=MAC".
func unaliasModel(p properties) {
	for model := range strings.FieldsSeq(nicModels) {
		if mac, ok := p[model]; ok {
			p["model"], p["macaddr"] = model, mac
			delete(p, model)
		}
	}
}

func randomMAC() string {
	var b [3]byte
	_, _ = rand.Read(b[:])
	return fmt.Sprintf("BC:24:11:%02X:%02X:%02X", b[0], b[1], b[2])
}

func rewriteNIC(value string) string {
	nic := nicFormat.read(value)
	mac := cmp.Or(nic["macaddr"], randomMAC())
	delete(nic, "macaddr")
	nic["model"] += "=" + mac
	return nicFormat.write(nic)
}

func rewriteTags(value string) string {
	tags := splitList(strings.ToLower(value))
	slices.Sort(tags)
	return strings.Join(slices.Compact(tags), ";")
}

func trimEnd(value string) string { return strings.TrimRightFunc(value, unicode.IsSpace) }

var indexed = regexp.MustCompile(`^(\D+)\d+$`)

// family returns "scsi" for "scsi3", and "" for a key without an index.
func family(key string) string {
	if m := indexed.FindStringSubmatch(key); m != nil {
		return m[1]
	}
	return ""
}

// vmOptions lists the options that the lab knows. "net*32" stands for net0 to net31.
func vmOptions() map[string]option {
	const (
		cpu, memory, hardware = "VM.Config.CPU", "VM.Config.Memory", "VM.Config.HWType"
		general, disk, root   = "VM.Config.Options", "VM.Config.Disk", ""
	)
	positive := integer(1, unbounded)
	cpuLimit := scalar("number", `\d+(\.\d+)?`, 0, 128)
	cpuLimit.numeric = false
	tags := listOf(format(`(?i)[a-z0-9_][a-z0-9_+.-]*`, "invalid characters in tag"))

	options := map[string]option{}
	for keys, o := range map[string]option{
		"name":                {dnsName, general, true, nil},
		"description":         {textUpTo(8192), general, true, trimEnd},
		"tags":                {tags, general, true, rewriteTags},
		"onboot protection":   {boolean, general, true, nil},
		"startup":             {pattern(`((order=|up=|down=)?\d+,?)+`), general, true, nil},
		"agent":               {agentFormat.param(), general, false, agentFormat.rewrite},
		"bios":                {enum("seabios ovmf"), general, false, nil},
		"ostype":              {enum("other l24 l26 solaris win10 win11"), general, false, nil},
		"reboot localtime":    {boolean, general, false, nil},
		"vmgenid":             {pattern(uuidExpr + `|[01]`), general, false, nil},
		"cores sockets vcpus": {positive, cpu, false, nil},
		"cpu":                 {cpuFormat.param(), cpu, false, cpuFormat.rewrite},
		"cpulimit":            {cpuLimit, cpu, true, nil},
		"cpuunits":            {integer(1, 262144), cpu, true, nil},
		"numa":                {boolean, cpu, false, nil},
		"memory":              {memoryFormat.param(), memory, false, nil},
		"balloon":             {natural, memory, false, nil},
		"machine":             {machineFormat.param(), hardware, false, machineFormat.rewrite},
		"scsihw":              {enum("lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi"), hardware, false, nil},
		"smbios1":             {smbiosFormat.param(), hardware, false, nil},
		"acpi kvm":            {boolean, hardware, false, nil},
		"tablet":              {boolean, hardware, true, nil},
		"hotplug":             {listOf(enum("0 1 network disk cpu memory usb cloudinit")), hardware, true, nil},
		"vga watchdog rng0":   {text, hardware, false, nil},
		"serial*4":            {pattern(`/dev/.+|socket`), hardware, false, nil},
		"hostpci*16":          {pciFormat.param(), hardware, false, pciFormat.rewrite},
		"net*32":              {nicFormat.param(), "VM.Config.Network", true, rewriteNIC},
		"boot":                {bootFormat.param(), disk, false, nil},
		"ide*4 sata*6":        {driveOf(diskKeys.with("ssd", toggle)).param(), disk, false, nil},
		"scsi*31":             {driveOf(diskKeys.with("ssd iothread ro", toggle)).param(), disk, true, nil},
		"virtio*16":           {driveOf(diskKeys.with("iothread ro", toggle)).param(), disk, true, nil},
		"efidisk0":            {driveOf(driveKeys.with("efitype", enum("2m 4m")).with("pre-enrolled-keys", toggle)).param(), disk, false, nil},
		"tpmstate0":           {driveOf(driveKeys.with("version", enum("v1.2 v2.0"))).param(), disk, false, nil},
		"unused*256":          {text, disk, true, nil},

		"args lock hookscript affinity hugepages": {text, root, false, nil},
	} {
		for key := range strings.FieldsSeq(keys) {
			name, count, many := strings.Cut(key, "*")
			if !many {
				options[name] = o
			}
			n, _ := strconv.Atoi(count)
			for i := range n {
				options[name+strconv.Itoa(i)] = o
			}
		}
	}
	return options
}

// withOptions returns ps and every option of a VM.
func (s *Server) withOptions(ps params) params {
	for key, o := range s.options {
		ps[key] = o.param
	}
	return ps
}

// optionsIn returns the VM options among a call's parameters, as they will be stored.
func (s *Server) optionsIn(c *call) config {
	values := config{}
	for key, value := range c.params {
		if o, ok := s.options[key]; ok {
			if o.rewrite != nil {
				value = o.rewrite(value)
			}
			values[key] = value
		}
	}
	return values
}

// mayConfigure checks the right to set an option to a value, or to remove one that has it.
func (s *Server) mayConfigure(c *call, key, value string) error {
	privilege := s.options[key].privilege
	switch {
	case privilege == "":
		return die("only root can set '%s' config", key)
	case family(key) == "serial" && value != "socket":
		return die("only root can set '%s' config for real devices", key)
	case family(key) == "hostpci":
		mapping := pciFormat.read(value)["mapping"]
		if mapping == "" {
			return die("only root can set '%s' config for non-mapped devices", key)
		}
		if err := s.need(c, "/mapping/pci/"+mapping, "Mapping.Use"); err != nil {
			return err
		}
	case family(key) == "net":
		if nic := nicFormat.read(value); nic["bridge"] != "" {
			if err := s.need(c, strings.TrimSuffix(s.bridgePath(nic["bridge"])+"/"+nic["tag"], "/"), "SDN.Use"); err != nil {
				return err
			}
		}
	case key == "startup":
		if err := s.need(c, "/", "Sys.Modify"); err != nil {
			return err
		}
	case isDrive(key) && isCD(value):
		privilege = "VM.Config.CDROM"
	}
	return s.needOnVM(c, privilege)
}
