#!/usr/bin/env bash
# Builds Talos from its published Go module, and all that a node boots and pulls, into DIR. install.sh calls it.
#
#   build.sh DIR [STEP...]    the steps are packages, programs, rootfs, images, boot and tidy; without any, all run
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: build.sh DIR [STEP...]}"
dir=$(cd "$1" && pwd)
shift

talos=$(awk '$1 == "github.com/siderolabs/talos" { print $2 }' "$here/go.mod")
kubernetes=(1.33.4 1.34.3)
runc=1.4.1
# The tags that this Talos asks for. The second of each pair is what a simulated control plane asks for.
etcd_tag=v3.6.8
pause_tag=3.10
stand_ins=(siderolabs/flannel:{v0.27.4,0.28.8} coredns/coredns:{v1.13.2,v1.14.6})
# The Image Factory's ids for a schematic with nothing in it, and for one with the guest agent.
plain_schematic=376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba
agent_schematic=ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515
# Talos requires the first three. The rest are for the log, and to spare the emulated processor.
# The kernel obeys nopti, the later word: with page table isolation an emulated system call takes 60 times as long.
kernel_args='slab_nomerge pti=on oops=panic console=ttyS0 printk.devkmsg=on apparmor=0 init_on_alloc=0'
kernel_args+=' nopti mitigations=off highres=off preempt=none talos.dashboard.disabled=1 talos.auditd.disabled=1'

deb=$dir/debian
libs=$deb/usr/lib/x86_64-linux-gnu

debian_packages=(busybox-static containernetworking-plugins cryptsetup-bin dmsetup dosfstools e2fsprogs grub-pc-bin grub2-common iptables
	kmod libseccomp2 mount ovmf qemu-system-x86 systemd-boot-efi udev xfsprogs)
# Talos's own kernel has these built in, or it needs them before udev runs.
early_modules=(loop squashfs overlay configfs efivarfs xfs vfat nls_cp437 nls_ascii nls_utf8 isofs
	virtio_net virtio_scsi virtio_rng sd_mod sr_mod ahci br_netfilter nf_tables nf_conntrack button evdev dm_crypt xts aesni_intel algif_skcipher)

programs() (
	cd "$here"
	export CGO_ENABLED=0
	build() { go build -tags tcell_minimal,grpcnotrace,no_devmapper,no_tracing,no_zfs -ldflags '-s -w' "$@"; }
	build -o "$dir/bin/" github.com/siderolabs/talos/{internal/app/machined,internal/app/init,cmd/installer}
	build -o "$dir/bin/etcd" go.etcd.io/etcd/server/v3
	# containerd 2.1 does not compile with the CRI API that Talos asks for.
	cp go.mod "$dir/containerd.mod"
	cp go.sum "$dir/containerd.sum"
	go mod edit -replace k8s.io/cri-api=k8s.io/cri-api@v0.32.3 "$dir/containerd.mod"
	build -mod=mod -modfile "$dir/containerd.mod" -o "$dir/bin/" github.com/containerd/containerd/v2/cmd/containerd{,-shim-runc-v2}
)

# Debian's packages are unpacked, not installed, and apt keeps its state for them in DIR.
# Talos uses the mount API of Linux 6.15, which only the backports have. Debian 13's QEMU emulates the SHA instructions.
packages() {
	local state=$dir/apt mirror file kernel conda version
	conda=$(type -P micromamba || type -P mamba || type -P conda) ||
		{ printf 'error: the kubelet and runc come from conda-forge\nhint: install micromamba\n' >&2 && exit 1; }
	mkdir -p "$state"/{lists/partial,archives/partial,none}
	: >"$state/status"
	# shellcheck disable=SC2016 # apt fills this in.
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' \
		"${mirror:?run apt-get update first}" trixie "$mirror" trixie-backports >"$state/sources.list"
	local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
		-o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
	"${apt[@]}" update
	"${apt[@]}" install --download-only --no-install-recommends "${debian_packages[@]}"
	# That suite drops old kernels, so this takes the newest that it has of Talos's own series, or else of any.
	apt-cache "${apt[@]:2}" pkgnames linux-image- | sed -n 's/^linux-image-\([0-9.]*+deb13-cloud-amd64\)$/\1/p' | sort -V >"$state/kernels"
	kernel=$(grep '^6\.18\.' "$state/kernels" | tail -n 1) || kernel=$(tail -n 1 "$state/kernels")
	(cd "$state/archives" && "${apt[@]}" download "linux-image-$kernel")
	skeleton "$deb"
	for file in "$state"/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C "$deb"
	done
	depmod -b "$deb" "$kernel"
	cp "$deb/boot/vmlinuz-$kernel" "$dir/vmlinuz"
	cp "$deb/usr/lib/systemd/boot/efi/linuxx64.efi.stub" "$dir/uki.stub"
	cp "$deb/usr/lib/systemd/boot/efi/systemd-bootx64.efi" "$dir/systemd-boot.efi"
	cat "$deb"/usr/share/OVMF/OVMF_{VARS,CODE}_4M.fd >"$dir/uefi.fd"
	rm -rf "$dir/conda"
	local create=("$conda" create --quiet --yes --no-deps --override-channels --channel conda-forge)
	"${create[@]}" --prefix "$dir/conda/runc" "runc=$runc"
	for version in "${kubernetes[@]}"; do
		"${create[@]}" --prefix "$dir/conda/$version" "kubernetes-node=$version" "kubernetes-server=$version"
	done
}

# skeleton TREE starts an empty tree in which all programs are in /usr/bin.
skeleton() {
	rm -rf "$1"
	mkdir -p "$1"/{dev,etc,proc,run,sys,tmp,var,usr/{bin,lib/x86_64-linux-gnu,lib64}}
	ln -s usr/bin "$1/bin"
	ln -s usr/bin "$1/sbin"
	ln -s bin "$1/usr/sbin"
	ln -s usr/lib "$1/lib"
	ln -s usr/lib64 "$1/lib64"
}

# put TREE FOLDER FILE... copies programs to a folder of the tree, with Debian's libraries for them.
put() {
	local tree=$1 folder=$2 file library
	shift 2
	for file; do
		install -D -t "$tree/$folder" "$file"
		readelf -lW "$file" 2>/dev/null | grep -E 'INTERP|DYNAMIC' >/dev/null || continue
		cp "$libs/ld-linux-x86-64.so.2" "$tree/usr/lib64/"
		for library in $(readelf -dW "$file" 2>/dev/null | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
			[[ -e $tree/usr/lib/x86_64-linux-gnu/$library ]] ||
				put "$tree" usr/lib/x86_64-linux-gnu "$(find "$libs" -maxdepth 2 -name "$library" -print -quit)"
		done
	done
}

# take TREE PATH... copies files and folders from Debian's tree to the same place.
take() { (cd "$deb" && cp -a --parents "${@:2}" "$1"); }

rootfs() {
	local root=$dir/trees/rootfs early=$dir/trees/initramfs name kernel
	kernel=$(ls "$deb/usr/lib/modules")
	skeleton "$root"
	put "$root" usr/bin "$dir"/bin/containerd{,-shim-runc-v2} "$dir/conda/runc/bin/runc" \
		"$deb"/usr/bin/{udevadm,kmod,mkfs.xfs,xfs_growfs,xfs_repair,mkfs.fat,mke2fs,e2fsck,resize2fs,xtables-nft-multi,cryptsetup,dmsetup}
	put "$root" usr/lib/udev "$deb"/usr/lib/udev/{ata_id,scsi_id,cdrom_id}
	put "$root" usr/lib/x86_64-linux-gnu "$libs"/{libkmod.so.2,libgcc_s.so.1} # udev and cryptsetup load them when they run
	put "$root" opt/cni/bin "$deb"/usr/lib/cni/{bridge,host-local,loopback}
	take "$root" "usr/lib/modules/$kernel"/{modules.{alias,builtin,dep,symbols}.bin,modules.{builtin,dep},kernel/{crypto,lib,net,drivers/net/{veth.ko.xz,vxlan}}} \
		usr/lib/udev/rules.d/{50-udev-default,55-dm,60-{block,cdrom_id,persistent-storage{,-dm}},75-net-description,80-{drivers,net-setup-link},95-dm-notify}.rules \
		usr/share/xfsprogs/mkfs usr/lib/x86_64-linux-gnu/xtables etc/mke2fs.conf
	install "$dir/bin/machined" "$root/usr/bin/init"
	for name in poweroff shutdown dashboard; do ln "$root/usr/bin/init" "$root/usr/bin/$name"; done
	for name in udevadm:systemd-udevd kmod:modprobe mkfs.fat:mkfs.vfat mke2fs:mkfs.ext4 xtables-nft-multi:{iptables,ip6tables}; do
		ln -s "${name%:*}" "$root/usr/bin/${name#*:}"
	done
	# The root is read-only, so whatever Talos mounts over has to be there.
	mkdir -p "$root"/{.extra,boot/EFI,mnt,system,usr/{etc,lib/firmware,libexec/kubernetes,local/lib/kubelet/credentialproviders,share/spdx}} \
		"$root"/etc/{cni/net.d,cri/conf.d/hosts,iscsi,kubernetes/manifests,nvme,selinux/targeted/contexts/files,ssl/certs}
	touch "$root"/etc/{extensions.yaml,hosts,machine-id,nfsmount.conf,resolv.conf,iscsi/initiatorname.iscsi,nvme/host{id,nqn}} \
		"$root"/etc/{ssl/certs/ca-certificates.crt,selinux/targeted/contexts/files/file_contexts} \
		"$root"/etc/cri/conf.d/{01-registries.part,20-customization.part,base-spec.json,cri.toml}
	printf 'ID=talos\nNAME=Talos\nVERSION_ID=%s\nPRETTY_NAME="Talos (%s)"\n' "$talos" "$talos" >"$root/etc/os-release"
	cp -r "$here/files/etc" "$root"

	skeleton "$early"
	mksquashfs "$root" "$early/rootfs.sqsh" -quiet -no-progress -all-root -no-xattrs -comp zstd -Xcompression-level 6
	install "$dir/bin/init" "$early/talos-init"
	install "$deb/usr/bin/busybox" "$early/usr/bin"
	install "$here/files/init" "$early/init"
	mkdir "$early/modules"
	modprobe -C /dev/null -d "$deb" -S "$kernel" --show-depends -a "${early_modules[@]}" |
		awk '$1 == "insmod" && !seen[$2]++ { printf "%03d %s\n", ++n, $2 }' |
		while read -r number file; do xz -dc "$file" >"$early/modules/$number-$(basename "$file" .xz)"; done
	(cd "$early" && find . | cpio --quiet -o -H newc -R 0:0) >"$dir/initramfs"
}

# image TREE NAME:TAG... puts a tree where the registry looks for it.
image() {
	local name
	for name in "${@:2}"; do
		mkdir -p "$(dirname "$dir/images/$name")"
		if [[ $name == "$2" ]]; then
			tar -c --owner 0 --group 0 -C "$1" -f "$dir/images/$name.tar" .
		else
			ln -f "$dir/images/$2.tar" "$dir/images/$name.tar"
		fi
	done
}

images() {
	local tree=$dir/trees/image name version
	for version in "${kubernetes[@]}"; do
		for name in kube-apiserver kube-controller-manager kube-scheduler; do
			skeleton "$tree"
			put "$tree" usr/local/bin "$dir/conda/$version/bin/$name"
			ln -s /run "$tree/var/run"
			image "$tree" "$name:v$version"
		done

		skeleton "$tree"
		put "$tree" usr/local/bin "$dir/conda/$version/bin/kubelet"
		put "$tree" usr/bin "$deb"/usr/bin/{mount,umount}
		ln -s /run "$tree/var/run"
		echo root:x:0:0::/:/bin/false >"$tree/etc/passwd"
		image "$tree" "siderolabs/kubelet:v$version"
	done

	skeleton "$tree"
	put "$tree" usr/local/bin "$dir/bin/etcd"
	image "$tree" "etcd:$etcd_tag"

	skeleton "$tree"
	put "$tree" usr/bin "$deb/usr/bin/busybox"
	install "$here/files/pause" "$tree"
	image "$tree" "pause:$pause_tag"

	# The stand-ins only wait. Flannel's cp must not replace the bridge that takes its place.
	mkdir -p "$tree"/{opt/bin,usr/local/bin}
	ln -s /pause "$tree/opt/bin/flanneld"
	ln -s /pause "$tree/usr/local/bin/kube-proxy"
	echo '#!/bin/busybox true' | install /dev/stdin "$tree/usr/bin/cp"
	image "$tree" "${stand_ins[@]}" "${kubernetes[@]/#/kube-proxy:v}"

	rm -r "${tree:?}"/{opt,usr/local,usr/bin/cp}
	for name in $("$deb/usr/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$tree/usr/bin/$name"; done
	image "$tree" library/busybox:latest

	skeleton "$tree"
	put "$tree" usr/bin "$dir/bin/installer" "$deb"/usr/bin/{grub-install,mkfs.xfs,mkfs.fat}
	ln -s mkfs.fat "$tree/usr/bin/mkfs.vfat"
	take "$tree" usr/lib/grub/i386-pc usr/share/xfsprogs/mkfs
	tar -c --owner 0 --group 0 -C "$tree" -f "$dir/installer.tar" .
}

# boot leaves what image.sh needs, and has it make what every lab boots.
boot() {
	install -t "$dir" "$here/image.sh" "$here/files/qemu"
	echo "$talos" >"$dir/version"
	echo "$kernel_args" >"$dir/cmdline"
	install -D "$here/files/init-install" "$dir/disk-maker/init"
	install -D -t "$dir/disk-maker/usr/bin" "$deb/usr/bin/busybox"
	cp -r "$dir/trees/initramfs/modules" "$dir/disk-maker"

	"$dir/image.sh" initramfs "$dir/netboot/initramfs" metal "$plain_schematic" '' ''
	cp "$dir/vmlinuz" "$dir/netboot"
	printf '#!ipxe\nkernel vmlinuz talos.platform=metal %s\ninitrd initramfs\nboot\n' "$kernel_args" >"$dir/netboot/boot.ipxe"
	"$dir/image.sh" disk "$dir/made/nocloud-$agent_schematic.disk" nocloud "$agent_schematic" siderolabs/qemu-guest-agent ''
}

tidy() { rm -rf "${dir:?}"/{apt,bin,conda,trees,containerd.{mod,sum}} "${deb:?}"/{boot,usr/lib/modules,usr/share/{doc,locale,man}}; }

(($#)) || set -- packages programs rootfs images boot tidy
for step; do
	SECONDS=0
	"$step"
	echo "$step: ${SECONDS}s"
done
