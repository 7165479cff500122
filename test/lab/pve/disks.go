package pve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/factory"
	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

const (
	// talosDiskSize is the size of the disk in a Talos image.
	talosDiskSize = int64(4300) << 20
	smallDiskSize = int64(4) << 20
)

var (
	// buses are in the order in which the server picks a disk to boot from.
	buses   = []string{"ide", "scsi", "virtio", "sata"}
	newDisk = whole(`[^:]+:(\d+(?:\.\d+)?)`)
)

func isDrive(key string) bool {
	return slices.Contains(buses, family(key)) || key == "efidisk0" || key == "tpmstate0"
}

func isCD(drive string) bool { return driveFormat.read(drive)["media"] == "cdrom" }

func fileOf(drive string) string { return driveFormat.read(drive)["file"] }

func hasMedium(file string) bool { return file != "none" && file != "cdrom" }

const sizeUnits = "KMGT"

// parseSize reads a size that has been verified. Without a unit it is in bytes.
func parseSize(size string) int64 {
	n, _ := strconv.ParseFloat(strings.TrimRight(size, sizeUnits), 64)
	unit := strings.Index(sizeUnits, size[len(size)-1:]) + 1
	return int64(min(n*float64(int64(1)<<(10*unit)), 1<<60))
}

func formatSize(size int64) string {
	unit := ""
	for i := 0; i < len(sizeUnits) && size > 0 && size%1024 == 0; i++ {
		size, unit = size/1024, sizeUnits[i:i+1]
	}
	return strconv.FormatInt(size, 10) + unit
}

// checkDrive makes the checks that need no look at the volumes.
func (s *Server) checkDrive(c *call, key, value string) error {
	drive := driveFormat.read(value)
	file, source := drive["file"], drive["import-from"]
	if !hasMedium(file) {
		return nil
	}
	if strings.HasPrefix(file, "/") || strings.HasPrefix(source, "/") {
		return die("Only root can pass arbitrary filesystem paths.")
	}
	target, err := s.locate(c.host, file)
	switch {
	case err != nil:
		return err
	case source != "" && target.name != "0":
		return badParam(key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
	case isCD(value) && target.content() != "iso":
		return badParam(key, "volume '%s' is not an ISO image", file)
	case !isCD(value) && target.content() == "iso":
		return badParam(key, "explicit 'media=cdrom' is required for iso images")
	case !newDisk.MatchString(file):
		return s.mayRead(c, target)
	}
	if err := s.need(c, target.storage.path(), "Datastore.AllocateSpace"); err != nil {
		return err
	}
	if !target.storage.holds("images") {
		return badParam("storage", "storage '%s' does not support vm images", target.storage.id)
	}
	if source == "" {
		return nil
	}
	from, err := s.locate(c.host, source)
	if err != nil {
		return err
	}
	if kind := from.content(); kind != "images" && kind != "import" {
		return badParam(key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, kind)
	}
	return s.mayRead(c, from)
}

// provideDrive finds or allocates a drive's volume, and returns the drive as it is stored.
func (s *Server) provideDrive(v *vm, key, value string) (string, error) {
	drive := driveFormat.read(value)
	if !hasMedium(drive["file"]) {
		return driveFormat.write(drive), nil
	}
	if newDisk.MatchString(drive["file"]) {
		disk, err := s.allocate(v, key, drive)
		if err != nil {
			return "", err
		}
		drive["file"] = disk.volid()
		delete(drive, "import-from")
		delete(drive, "format")
	}
	vol, err := s.volumeAt(v.host, drive["file"])
	if err != nil {
		return "", err
	}
	drive["size"] = formatSize(vol.size)
	return driveFormat.write(drive), nil
}

func (s *Server) allocate(v *vm, key string, drive properties) (volumeKey, error) {
	target, err := s.locate(v.host, drive["file"])
	if err != nil {
		return volumeKey{}, err
	}
	st, diskFormat := target.storage, cmp.Or(drive["format"], "raw")
	vol := &volume{owner: v.id, size: parseSize(target.name + "G"), created: time.Now()}
	switch source := drive["import-from"]; {
	case source != "":
		from, err := s.volumeAt(v.host, source)
		if err != nil {
			return volumeKey{}, die("cannot import from '%s' - %v", source, err)
		}
		vol.data, vol.size = from.data, from.size
		if _, ok := factory.ReadDisk("raw", from.data); ok {
			vol.size = max(vol.size, talosDiskSize)
		}
	case !slices.Contains(buses, family(key)):
		vol.size = smallDiskSize
	case st.dir == "" && diskFormat != "raw":
		return volumeKey{}, die("unsupported format '%s'", diskFormat)
	}

	unlock, err := s.lockStorage(st, v.host)
	if err != nil {
		return volumeKey{}, err
	}
	defer unlock()
	s.sleep(max(s.faults.allocationTime, cmp.Or(s.faults.taskTime, s.opts.TaskTime)/5))
	if s.spaceUsed(st, v.host)+vol.size > storageSize {
		return volumeKey{}, die("not enough space on storage '%s'", st.id)
	}
	return s.addDisk(st, v.host, vol, diskFormat), nil
}

// addDisk stores a disk under the first free name of its owner.
func (s *Server) addDisk(st *storage, h *host, vol *volume, diskFormat string) volumeKey {
	for n := 0; ; n++ {
		name := fmt.Sprintf("vm-%d-disk-%d", vol.owner, n)
		if st.dir != "" {
			name = fmt.Sprintf("%d/%s.%s", vol.owner, name, diskFormat)
		}
		if key := st.key(h, name); s.volumes[key] == nil {
			s.volumes[key] = vol
			return key
		}
	}
}

func (s *Server) disksOf(v *vm) []volumeKey {
	var keys []volumeKey
	for key, vol := range s.volumes {
		if vol.owner == v.id {
			keys = append(keys, key)
		}
	}
	return keys
}

// ownedDisk locates the disk in one of a VM's options, if the VM owns one there.
func (s *Server) ownedDisk(v *vm, key string) (volumeKey, bool) {
	if !isDrive(key) && family(key) != "unused" {
		return volumeKey{}, false
	}
	disk, err := s.locate(v.host, fileOf(v.config[key]))
	return disk, err == nil && s.volumes[disk] != nil && s.volumes[disk].owner == v.id
}

func (s *Server) diskIn(v *vm, key string) *volume {
	if disk, owned := s.ownedDisk(v, key); owned {
		return s.volumes[disk]
	}
	return nil
}

// noteDataDisks ties a VM's disks to the guest that has booted on it, before they are detached or erased.
// A data disk is one with a serial number, by which workloads find it.
func (s *Server) noteDataDisks(v *vm) {
	boot, _ := s.bootDisk(v)
	if boot == nil {
		return
	}
	user, _ := boot.guest.(guest.DataKeeper)
	for key, drive := range v.config {
		if vol := s.diskIn(v, key); vol != nil && vol != boot && !vol.foreign && isDrive(key) && driveFormat.read(drive)["serial"] != "" {
			vol.user, vol.serial = user, driveFormat.read(drive)["serial"]
		}
	}
}

// detach keeps the disk of a drive that is about to go, as unusedN.
func (s *Server) detach(v *vm, key string) {
	s.noteDataDisks(v)
	disk, owned := s.ownedDisk(v, key)
	if !owned {
		return
	}
	n := 0
	for v.config["unused"+strconv.Itoa(n)] != "" {
		n++
	}
	v.config["unused"+strconv.Itoa(n)] = disk.volid()
}

// openCDs loads the drives. Like QEMU's open files, the images outlast their deletion from the storage.
func (s *Server) openCDs(v *vm) {
	var images [][]byte
	for _, key := range v.config.keys() {
		if isDrive(key) && isCD(v.config[key]) {
			if vol, err := s.volumeAt(v.host, fileOf(v.config[key])); err == nil {
				images = append(images, vol.data)
			}
		}
	}
	v.cds.Store(&images)
}

func (s *Server) diskRoutes() []route {
	drive := unless(func(key string) bool { return isDrive(key) && s.options[key].check != nil }, "value does not have a value in the enumeration of drives")
	return []route{
		{pattern: "PUT " + vmRoute + "/resize", allow: s.on("/vms/{vmid}", "VM.Config.Disk"), handle: s.changing(s.resize), params: params{
			"disk": drive.required(), "size": pattern(`\+?\d+(\.\d+)?[KMGT]?`).required(), "digest": textUpTo(40), "skiplock": boolean,
		}},
	}
}

func (s *Server) resize(c *call, v *vm) (any, error) {
	return s.forkOn(c, v, "resize", func(*task) error {
		if err := v.checkDigest(c); err != nil {
			return err
		}
		key := c.params["disk"]
		if isCD(v.config[key]) {
			return die("you can't resize a cdrom")
		}
		disk, owned := s.ownedDisk(v, key)
		if !owned {
			return die("disk '%s' does not exist", key)
		}
		if err := s.need(c, disk.storage.path(), "Datastore.AllocateSpace"); err != nil {
			return err
		}
		vol, size := s.volumes[disk], parseSize(c.params["size"])
		if strings.HasPrefix(c.params["size"], "+") {
			size += vol.size
		}
		switch {
		case size < vol.size:
			return die("shrinking disks is not supported")
		case s.spaceUsed(disk.storage, v.host)+size-vol.size > storageSize:
			return die("not enough space on storage '%s'", disk.storage.id)
		}
		drive := driveFormat.read(v.config[key])
		vol.size, drive["size"] = size, formatSize(size)
		v.config[key] = driveFormat.write(drive)
		return nil
	})
}
