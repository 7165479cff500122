package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	etcdDisk      = "scsi1"
	firstDataSlot = 2
	lastDataSlot  = 30
)

func scsiSlot(n int) string { return "scsi" + strconv.Itoa(n) }

// A wantedDisk is one of the disks of a pool's machines.
type wantedDisk struct {
	// key and storageKey are where cluster.yaml gives its size and its storage.
	key, storageKey string
	storage         string
	size            api.GiB
	// serial is set for data disks only.
	serial string
}

func (d wantedDisk) bytes() int64 { return int64(d.size) * gib }

func (d wantedDisk) option() string {
	option := fmt.Sprintf("%s:%d,discard=on", d.storage, d.size)
	if d.serial != "" {
		option += ",serial=" + d.serial
	}
	return option
}

func (d wantedDisk) tag() string {
	if d.serial == "" {
		return etcdTag
	}
	return diskTag + strings.ToLower(d.serial)
}

// disksOf returns the boot disk, then the etcd disk if there is one, then the data disks.
func (p *Provider) disksOf(pool *api.Pool) []wantedDisk {
	disk := func(key, typeKey, storage string, size api.GiB, serial string) wantedDisk {
		if storage == "" {
			typeKey, storage = "proxmox.storage", p.settings.Storage
		}
		return wantedDisk{key: key, storageKey: typeKey, storage: storage, size: size, serial: serial}
	}
	disks := []wantedDisk{disk("disk", "volume.type", pool.Volume.Type, pool.Disk, "")}
	if etcd := pool.EtcdVolume; etcd != nil {
		disks = append(disks, disk("etcd_volume", "etcd_volume.type", etcd.Type, etcd.Size, ""))
	}
	for _, d := range pool.DataDisks {
		key := "data_disks." + d.Name
		disks = append(disks, disk(key, key+".type", d.Type, d.Size, d.Name))
	}
	return disks
}

// An attachedDisk is a volume that a VM's config refers to.
type attachedDisk struct {
	slot, volume, serial string
	size                 int64
	ours                 bool
}

var diskSlot = regexp.MustCompile(`^(scsi|virtio|sata|ide|unused)\d+$`)

// disks includes those that wait to be plugged in or out.
func (v *vm) disks() []attachedDisk {
	var disks []attachedDisk
	tags := v.allTags()
	for _, c := range []config{v.current, v.next} {
		for _, slot := range slices.Sorted(maps.Keys(c)) {
			if !diskSlot.MatchString(slot) {
				continue
			}
			drive := parseProperties(c[slot], "file")
			d := attachedDisk{slot: slot, volume: drive["file"], serial: drive["serial"], size: parseSize(drive["size"])}
			if d.volume == "" || drive["media"] == "cdrom" || slices.ContainsFunc(disks, func(o attachedDisk) bool { return o.volume == d.volume }) {
				continue
			}
			d.ours = slot == bootDisk || slot == etcdDisk && d.serial == "" && tags.has(etcdTag) || d.serial != "" && tags.has(diskTag+d.serial)
			disks = append(disks, d)
		}
	}
	return disks
}

// dataDisks names those of ours. Someone else's either outlives the VM or makes it undeletable.
func (v *vm) dataDisks() (names []string) {
	for _, d := range v.disks() {
		if d.ours && d.slot != bootDisk && d.serial != "" && diesWith(d.volume, v.id) {
			names = append(names, cluster.DiskName(d.serial, api.GiB(d.size/gib)))
		}
	}
	slices.Sort(names)
	return names
}

// dataDisks names those that we gave a VM whose config cannot be read.
func (t tagList) dataDisks() (names []string) {
	for _, tag := range t {
		if name, found := strings.CutPrefix(strings.ToLower(tag), diskTag); found {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// attached returns the disk that stands for a wanted etcd or data disk.
func (v *vm) attached(want wantedDisk) (attachedDisk, bool) {
	for _, d := range v.disks() {
		if want.serial == "" && d.slot == etcdDisk && d.ours || want.serial != "" && d.serial == want.serial {
			return d, true
		}
	}
	return attachedDisk{}, false
}

// freeSlots returns the slots for data disks that nobody uses.
func (v *vm) freeSlots() []string {
	var slots []string
	for n := firstDataSlot; n <= lastDataSlot; n++ {
		if slot := scsiSlot(n); v.current[slot] == "" && v.next[slot] == "" {
			slots = append(slots, slot)
		}
	}
	return slots
}

// diskChanges prices the differences in the etcd and data disks.
func (p *Provider) diskChanges(v *vm, pool *api.Pool) []cluster.Change {
	var changes []cluster.Change
	add := func(cost cluster.Cost, format string, args ...any) {
		changes = append(changes, cluster.Change{Text: fmt.Sprintf(format, args...), Cost: cost, Staged: cost == cluster.Restart})
	}
	kept, free := []string{bootDisk}, len(v.freeSlots())
	for _, want := range p.disksOf(pool)[1:] {
		have, found := v.attached(want)
		kept = append(kept, have.slot)
		switch size := api.GiB(have.size / gib); {
		case !found && want.serial == "":
			add(cluster.Replacement, "%s none -> %d", want.key, want.size)
		case !found && free == 0:
			add(cluster.Replacement, "%s none -> %d (no SCSI slot is free)", want.key, want.size)
		case !found:
			free--
			add(cluster.InPlace, "%s none -> %d", want.key, want.size)
		case !have.ours:
			add(cluster.Replacement, "%s (someone else's disk %s has that serial; if it is this one, add the VM tag %s)", want.key, have.slot, want.tag())
		case storageOf(have.volume) != want.storage:
			add(cluster.Replacement, "%s from storage %s to %s", want.key, storageOf(have.volume), want.storage)
		case v.current[have.slot] == "":
			add(cluster.Restart, "%s, which could not be plugged in", want.key)
		case size == 0 || size == want.size:
		case want.serial == "":
			add(cluster.Replacement, "%s %d -> %d", want.key, size, want.size)
		case size > want.size:
			add(cluster.Replacement, "%s %d -> %d (a disk cannot shrink)", want.key, size, want.size)
		default:
			add(cluster.InPlace, "%s %d -> %d", want.key, size, want.size)
		}
	}
	for _, d := range v.disks() {
		if d.ours && !slices.Contains(kept, d.slot) {
			key := "etcd_volume"
			if d.serial != "" {
				key = "data_disks." + d.serial
			}
			add(cluster.Replacement, "%s %d -> none", key, d.size/gib)
		}
	}
	return changes
}

// growth returns how many bytes Ensure would add to the VM for one of its pool's disks.
func (v *vm) growth(want wantedDisk, boot bool) int64 {
	have, found := v.attached(want)
	storage, size := storageOf(have.volume), have.size
	switch {
	case boot:
		storage, size = v.current.disk()
	case want.serial == "":
		return 0
	case !found:
		return want.bytes()
	case !have.ours:
		return 0
	}
	if storage != want.storage || size == 0 {
		return 0
	}
	return max(0, want.bytes()-size)
}

// setDataDisks adds and grows data disks. The digest of each edit keeps it off a slot that was just taken.
func (p *Provider) setDataDisks(ctx context.Context, v *vm, m cluster.Resolved) error {
	for _, want := range p.disksOf(m.Pool)[1:] {
		if v.growth(want, false) > 0 {
			if err := p.setDataDisk(ctx, v, placementOf(m), want); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Provider) setDataDisk(ctx context.Context, v *vm, place placement, want wantedDisk) error {
	release, err := p.turns.Share(ctx, "storage "+place.location(v.host, want.storage), parallelAllocations)
	if err != nil {
		return err
	}
	defer release()
	if have, found := v.attached(want); found {
		if v.current[have.slot] == "" {
			return nil // it can grow once it is plugged in
		}
		return p.edit(ctx, v, "/resize", params{"disk": have.slot, "size": fmt.Sprintf("%dG", want.size)})
	}
	// The tag goes first, so that no kill leaves a disk of ours that looks like someone else's.
	if tags := v.allTags(); !tags.has(want.tag()) {
		if err := p.edit(ctx, v, "/config", params{"tags": append(tags, want.tag()).String()}); err != nil {
			return err
		}
	}
	slots := v.freeSlots()
	if len(slots) == 0 {
		return hint.With(fmt.Errorf("VM %d on %s has no free SCSI slot for %s", v.id, v.host, want.key), "detach a disk, then run the same command")
	}
	return p.edit(ctx, v, "/config", params{slots[0]: want.option()})
}

// volumeOwner matches the VM id in the names that storages give to disks.
var volumeOwner = regexp.MustCompile(`:(?:.*/)?(\d+)/[^/]+$|[:/](?:vm|base)-(\d+)-[^/]*$`)

// diesWith reports whether Proxmox may destroy the volume along with that VM. A name that does not tell counts.
func diesWith(volume string, id int64) bool {
	if strings.HasPrefix(volume, "/") {
		return false
	}
	owner := volumeOwner.FindStringSubmatch(volume)
	return owner == nil || cmp.Or(owner[1], owner[2]) == strconv.FormatInt(id, 10)
}

// undeletable says why the VM must not be deleted, if so. Detaching does not save a volume that has the
// VM's id: it stays in the config as unusedN, and removing that entry erases it.
func (v *vm) undeletable() error {
	if scalar(v.current["protection"]).bool() {
		return hint.With(fmt.Errorf("VM %d on %s is protected from deletion", v.id, v.host), "lift that with `qm set %d --protection 0`, then run the same command", v.id)
	}
	for _, d := range v.disks() {
		if !d.ours && diesWith(d.volume, v.id) {
			return hint.With(fmt.Errorf("VM %d on %s has the disk %s (%s), which we did not make and which Proxmox would destroy with the VM, even if detached", v.id, v.host, d.volume, d.slot),
				"detach it or stop the VM, and give it to another VM with `qm disk move %d %s --target-vmid ID --target-disk SLOT`; or erase it with `qm disk unlink %[1]d --idlist %s --force`", v.id, d.slot)
		}
	}
	return nil
}
