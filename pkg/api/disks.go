package api

// Volume says what a boot disk is made of.
type Volume struct {
	// On Proxmox, the storage. On OpenStack, the volume type, which needs `disk`. On AWS, `gp3`, `gp2`, `io1` or `io2`.
	// Default: `proxmox.storage`; Cinder's default; `gp3`.
	Type string `json:"type,omitempty"`
	// AWS. `gp3`: 3,000 to 80,000, and at most 500 for each GiB of `disk`. `io1`: 100 to 64,000, and 50. `io2`: 100 to 256,000, and
	// 1,000. Not with `gp2`.
	// Required with `io1` and `io2`.
	IOPS int `json:"iops,omitempty"`
	// AWS: the id, alias or ARN of a KMS key in `aws.region` that encrypts it, and `etcd_volume` and `data_disks` too.
	KMSKey string `json:"kms_key,omitempty"`
}

// EtcdVolume is a disk of its own for etcd.
type EtcdVolume struct {
	// At least 1 GiB.
	// Required.
	Size GiB `json:"size"`
	// Its storage on Proxmox, or volume type on OpenStack. On AWS, `gp3` or `gp2`.
	Type string `json:"type,omitempty"`
}

// A DataDisk is a further disk, left raw. Its name is its serial number.
type DataDisk struct {
	// At most 20 letters, digits, `-` and `_`. On Proxmox it is the disk's serial number.
	// Required.
	Name string `json:"name"`
	// At least 1 GiB.
	// Required.
	Size GiB `json:"size"`
	// Its storage on Proxmox, or volume type on OpenStack. On AWS, `gp3`, `gp2`, `st1` or `sc1`.
	Type string `json:"type,omitempty"`
}

// A UserDisk is a partition of the boot disk, mounted at /var/mnt/NAME. Size 0 takes what is left.
type UserDisk struct {
	// At most 34 letters, digits and hyphens. It is mounted at `/var/mnt/NAME`.
	// Required.
	Name string `json:"name"`
	// One may have size 0, and takes what is left.
	// Required.
	Size GiB `json:"size"`
}
