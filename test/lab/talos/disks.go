package talos

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

const defaultDiskGiB = 20

// drives is what a machine's disks hold beside Talos's files, and how it boots from them.
type drives struct {
	tables []*gpt
	// noBootloader is what an install leaves that fails half-way, as the next one will with failsInstall.
	noBootloader, failsInstall bool
	// kexec means that the running kernel has loaded the next.
	kexec  bool
	loader loader
}

// disks returns the block devices, among them the loop device of Talos's own root file system.
func (n *node) disks() []guest.Disk {
	disks := slices.Clone(n.hardware.Disks)
	if disks == nil {
		disks = []guest.Disk{{Path: n.systemDisk(), Bytes: uint64(cmp.Or(n.hardware.DiskGiB, defaultDiskGiB)) << 30}}
	}
	return append(disks, guest.Disk{Path: "/dev/loop0", Bytes: 75_345_920, ReadOnly: true})
}

// systemDisk is empty while Talos is not installed.
func (n *node) systemDisk() (disk string) {
	if n.m.iso == nil {
		return cmp.Or(map[string]string{"openstack": "/dev/vda", "aws": "/dev/nvme0n1"}[n.image.Platform], "/dev/sda")
	}
	n.w.locked(func() { disk = n.m.systemDisk })
	return disk
}

func diskResource(d guest.Disk) *block.Disk {
	disk := block.NewDisk(block.NamespaceName, path.Base(d.Path))
	*disk.TypedSpec() = block.DiskSpec{
		DevPath: d.Path, IOSize: 512, SectorSize: 512, Readonly: d.ReadOnly, CDROM: d.CD, SubSystem: "/sys/class/block",
		Model: d.Model, Serial: d.Serial, Transport: d.Transport, Rotational: d.Rotational, Symlinks: d.Symlinks,
	}
	disk.TypedSpec().SetSize(d.Bytes)
	return disk
}

func (n *node) publishDisks() {
	for _, d := range n.disks() {
		n.put(diskResource(d))
	}
	if system := n.systemDisk(); system != "" {
		disks := n.disks()
		disk := disks[slices.IndexFunc(disks, func(d guest.Disk) bool { return d.Path == system })]
		n.w.locked(func() { n.m.layOutSystemDisk(disk, n.hardware.SecureBoot) })
	}
	n.publishPartitions()
	n.publishBoot()
}

// layOutSystemDisk gives a disk that has just got Talos its partitions, and follows one that has grown. It needs the lock.
func (m *machine) layOutSystemDisk(disk guest.Disk, uki bool) {
	if t, _ := m.partitionLabelled(constants.MetaPartitionLabel); t != nil {
		t.bytes = disk.Bytes
		return
	}
	m.dropTable(disk.Path)
	m.tables = append(m.tables, installedGPT(disk.Path, disk.Bytes, uki))
}

func (n *node) checkUserDisks(in *machineapi.ResetRequest) error {
	if len(in.UserDisksToWipe) > 0 && in.Mode == machineapi.ResetRequest_SYSTEM_DISK {
		return errors.New("reset failed: invalid input, wipe mode SYSTEM_DISK doesn't support UserDisksToWipe parameter")
	}
	disks := n.disks()
	for _, device := range in.UserDisksToWipe {
		switch i := slices.IndexFunc(disks, func(d guest.Disk) bool { return d.Path == device }); {
		case i < 0:
			return fmt.Errorf("reset user disk failed: device %s wasn't found", device)
		case disks[i].ReadOnly:
			return fmt.Errorf("reset user disk failed: device %s is readonly", device)
		case device == n.systemDisk():
			return fmt.Errorf("reset user disk failed: device %s is the system disk", device)
		}
	}
	return nil
}

// wipeSystemDisk leaves a bare machine its ISO, and any other nothing to boot. It needs the lock, as does wipeUserDisks.
func (m *machine) wipeSystemDisk() {
	m.wipeEphemeral()
	m.wipeState()
	m.dropTable(m.systemDisk)
	m.meta, m.noBootloader = nil, false
	if m.erased = m.iso == nil; m.systemDisk != "" {
		m.wiped = append(m.wiped, m.systemDisk)
		m.image, m.systemDisk = *m.iso, ""
	}
}

func (m *machine) wipeUserDisks(devices []string) {
	for _, device := range devices {
		m.wiped = append(m.wiped, device)
		m.dropTable(device)
		m.w.violateForGood("the user disk %s of %s was wiped", device, m.name)
	}
}
