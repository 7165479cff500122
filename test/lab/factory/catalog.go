package factory

import (
	"fmt"
	"strings"
)

func versions() []string {
	var list []string
	for _, series := range []struct{ minor, lastPatch int }{{12, 9}, {13, 9}, {14, 1}} {
		for patch := range series.lastPatch + 1 {
			list = append(list, fmt.Sprintf("v1.%d.%d", series.minor, patch))
		}
	}
	return list
}

const vendor = "siderolabs/"

// official lists the extensions of every version, without their vendor.
var official = strings.Fields(`
	amd-ucode amdgpu binfmt-misc bnx2-bnx2x btrfs cloudflared crun drbd ecr-credential-provider fuse3 gasket-driver gvisor hello-world-service
	i915 intel-ice-firmware intel-ucode iscsi-tools kata-containers lldpd mdadm mei nebula netbird nfs-utils nfsd
	nonfree-kmod-nvidia-lts nonfree-kmod-nvidia-production nut-client nvidia-container-toolkit-lts
	nvidia-container-toolkit-production nvidia-fabricmanager-lts nvidia-fabricmanager-production
	nvidia-open-gpu-kernel-modules-lts nvidia-open-gpu-kernel-modules-production nvme-cli qemu-guest-agent
	realtek-firmware spin stargz-snapshotter tailscale thunderbolt uinput usb-modem-drivers util-linux-tools
	v4l-uvc-drivers vmtoolsd-guest-agent wasmedge xen-guest-agent zerotier zfs`)

// aliases are former names, which build although no list has them.
var aliases = map[string]string{
	"amdgpu-firmware":                "amdgpu",
	"gasket":                         "gasket-driver",
	"i915-ucode":                     "i915",
	"nonfree-kmod-nvidia":            "nonfree-kmod-nvidia-lts",
	"nvidia-container-toolkit":       "nvidia-container-toolkit-lts",
	"nvidia-fabricmanager":           "nvidia-fabricmanager-lts",
	"nvidia-open-gpu-kernel-modules": "nvidia-open-gpu-kernel-modules-lts",
	"talos-vmtoolsd":                 "vmtoolsd-guest-agent",
	"usb-modem":                      "usb-modem-drivers",
	"v4l-uvc":                        "v4l-uvc-drivers",
	"xe-guest-utilities":             "xen-guest-agent",
}
