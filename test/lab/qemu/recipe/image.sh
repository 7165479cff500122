#!/usr/bin/env bash
# Makes what the Image Factory makes for a schematic. It runs from the folder that build.sh has filled.
#
#   image.sh KIND FILE PLATFORM SCHEMATIC EXTENSIONS KERNEL_ARGS
#
# KIND is initramfs, installer (the top layer of that image), or disk or uefi-disk (with Talos installed, and no config).
# An extension has its name and nothing in it.
set -euo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
kind=$1 file=$2 platform=$3 schematic=$4 extra_args=$6
read -ra extensions <<<"$5"
talos=$(<"$kit/version")

mkdir -p "$(dirname "$file")"
work=$(mktemp -d "$file.XXXXXX")
trap 'rm -rf "$work"' EXIT

archive() { (cd "$1" && find . | cpio --quiet -o -H newc -R 0:0); }

# The Image Factory names the schematic in an extension of its own.
initramfs() {
	local entry n=0
	mkdir "$work"/{empty,extensions}
	echo layers: >"$work/extensions/extensions.yaml"
	for entry in "${extensions[@]/%/:$talos}" "schematic:$schematic"; do
		mksquashfs "$work/empty" "$work/extensions/$n.sqsh" -quiet -no-progress -all-root -no-xattrs -comp lz4
		echo "- {image: $((n++)).sqsh, metadata: {name: '$(basename "${entry%:*}")', version: '${entry#*:}'}}" >>"$work/extensions/extensions.yaml"
	done
	cat "$kit/initramfs" >"$1"
	archive "$work/extensions" >>"$1"
}

# uki TREE. The installer takes the kernel, its arguments and the initramfs out of a UKI.
uki() {
	local base args
	args="talos.platform=$platform $(<"$kit/cmdline")"
	[[ $platform == metal ]] || args+=' net.ifnames=0'
	printf %s "$args${extra_args:+ $extra_args}" >"$work/cmdline"
	initramfs "$work/initrd"
	mkdir -p "$1/usr/install/amd64"
	printf 'ID=talos\nVERSION_ID=%s\nPRETTY_NAME="Talos (%s)"\n' "$talos" "$talos" >"$work/osrel"
	cp "$kit/systemd-boot.efi" "$1/usr/install/amd64"
	base=0x$(objdump -p "$kit/uki.stub" | awk '$1 == "ImageBase" { print $2 }')
	objcopy --add-section .osrel="$work/osrel" --change-section-vma .osrel=$((base + 0x80000)) \
		--add-section .cmdline="$work/cmdline" --change-section-vma .cmdline=$((base + 0x100000)) \
		--add-section .linux="$kit/vmlinuz" --change-section-vma .linux=$((base + 0x200000)) \
		--add-section .initrd="$work/initrd" --change-section-vma .initrd=$((base + 0x2000000)) \
		"$kit/uki.stub" "$1/usr/install/amd64/vmlinuz.efi"
}

installer() {
	uki "$work/layer"
	tar -c --owner 0 --group 0 -C "$work/layer" -f "$1" .
}

# disk FILE [QEMU_ARG...]. Talos's installer runs in a machine of its own, which has no network, and picks the boot loader by its firmware.
disk() {
	mkdir "$work/root"
	tar -x -C "$work/root" -f "$kit/installer.tar"
	cp -a "$kit/disk-maker/." "$work/root"
	uki "$work/root"
	archive "$work/root" >"$work/root.cpio"
	truncate -s 5G "$1"
	timeout 600 "$kit/qemu" "${@:2}" -no-reboot -m 2048 -serial "file:$work/console" \
		-kernel "$kit/vmlinuz" -initrd "$work/root.cpio" -append "platform=$platform talos.platform=$platform console=ttyS0 panic=-1 quiet mitigations=off" \
		-drive "if=none,id=disk,file=${1//,/,,},format=raw,cache=unsafe,discard=unmap,detect-zeroes=unmap" -device virtio-scsi-pci -device scsi-hd,drive=disk
	grep -aq "installation of $talos complete" "$work/console" || { tail -n 20 "$work/console" >&2 && exit 1; }
}

case $kind in
initramfs | installer | disk) "$kind" "$work/result" ;;
uefi-disk)
	cp "$kit/uefi.fd" "$work"
	disk "$work/result" -drive "if=pflash,format=raw,file=${work//,/,,}/uefi.fd"
	;;
*) echo "error: $kind is not initramfs, installer, disk or uefi-disk" >&2 && exit 1 ;;
esac
mv "$work/result" "$file"
