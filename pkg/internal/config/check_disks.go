package config

import (
	"regexp"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

const (
	mostDataDisks = 20
	// talosPartitions is EFI, BIOS, BOOT, META and STATE together, rounded up.
	talosPartitions api.GiB = 5
	// smallestEphemeral is what Talos asks for.
	smallestEphemeral api.GiB = 2
)

var (
	serialNumber = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,19}$`)
	volumeName   = regexp.MustCompile(`^[A-Za-z0-9-]{1,34}$`)
)

func checkDisks(r *report, pool placedPool, encrypted bool) {
	if at := pool.at("etcd_volume"); at.usable() {
		if !pool.IsControlPlane() {
			r.fail(at, "it is only for the control plane; give workers data_disks")
		} else if encrypted {
			r.warn(at, "Talos cannot encrypt this disk, so talos.disk_encryption leaves out etcd's data; encrypt its storage, or remove the key")
		}
		checkDiskSize(r, pool.EtcdVolume.Size, at.at("size"))
	}

	r.atMost(pool.at("data_disks"), len(pool.DataDisks), mostDataDisks)
	named := map[string]bool{}
	for i, disk := range pool.DataDisks {
		item := pool.at("data_disks").item(i)
		if at := item.at("name"); r.require(at, "ceph") && !serialNumber.MatchString(disk.Name) {
			r.fail(at, "%s cannot be a disk's serial number; use at most 20 letters, digits, hyphens and underscores", quote(disk.Name))
		}
		checkDiskName(r, disk.Name, named, item.at("name"))
		checkDiskSize(r, disk.Size, item.at("size"))
	}
	system := pool.at("system_disk_size")
	user := checkPartitions(r, pool.SystemDiskSize, pool.UserDisks, pool.place, system)
	if sum := talosPartitions + pool.SystemDiskSize + user; system.usable() && pool.at("disk").usable() && sum > pool.Disk {
		r.fail(system, "%d GiB, with %d for user_disks and %d for Talos's own partitions, makes %d, and disk is %d; raise disk or lower the sizes",
			pool.SystemDiskSize, user, talosPartitions, sum, pool.Disk)
	}
}

func checkDiskSize(r *report, size api.GiB, at *place) {
	if r.require(at, "20") && size < 1 {
		r.fail(at, "a disk needs a size; use 1 GiB or more")
	}
}

func checkDiskName(r *report, name string, named map[string]bool, at *place) {
	folded := strings.ToLower(name)
	if named[folded] {
		r.fail(at, "%s is listed twice; give each disk its own name", quote(name))
	}
	named[folded] = true
}

// checkPartitions checks how a pool or a machine divides the boot disk, and returns the least that its user disks take.
func checkPartitions(r *report, systemSize api.GiB, disks []api.UserDisk, owner, poolSystem *place) (user api.GiB) {
	system, list := owner.at("system_disk_size"), owner.at("user_disks")
	if system.usable() && systemSize < smallestEphemeral {
		r.fail(system, "%d GiB is too small for Talos; use %d or more", systemSize, smallestEphemeral)
	}
	if len(disks) > 0 && !system.present && !system.spoiled() && !poolSystem.present {
		r.fail(list, "Talos takes the whole disk and leaves nothing for them; set system_disk_size")
	}
	named, restTaken := map[string]bool{}, false
	for i, disk := range disks {
		name, size := list.item(i).at("name"), list.item(i).at("size")
		if r.require(name, "data") && !volumeName.MatchString(disk.Name) {
			r.fail(name, "%s cannot name a volume; use at most 34 letters, digits and hyphens", quote(disk.Name))
		}
		checkDiskName(r, disk.Name, named, name)
		if r.require(size, "20") && disk.Size == 0 {
			if restTaken {
				r.fail(size, "only one disk can take what is left; give this one a size")
			}
			restTaken = true
		}
		user += max(disk.Size, 1)
	}
	return user
}

// checkVolumeTypes has a provider check the type of each of a pool's disks.
func checkVolumeTypes(r *report, pool placedPool, check func(r *report, name string, at *place)) {
	check(r, pool.Volume.Type, pool.at("volume", "type"))
	if pool.EtcdVolume != nil {
		check(r, pool.EtcdVolume.Type, pool.at("etcd_volume", "type"))
	}
	for i, disk := range pool.DataDisks {
		check(r, disk.Type, pool.at("data_disks").item(i).at("type"))
	}
}
