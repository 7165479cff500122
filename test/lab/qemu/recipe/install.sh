#!/usr/bin/env bash
# Installs and builds all that the lab's real nodes need, and prints the folder that holds it.
# That is in the user's cache and named after this recipe's content, so clones share it and a change makes a new one.
set -euo pipefail
cd "$(dirname "$0")"

fail() {
	printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
	exit 1
}

[[ $(uname -sm) == 'Linux x86_64' && -f /etc/debian_version ]] ||
	fail "real nodes need Debian 12 or later on amd64" "use a machine or a privileged container of that kind"

missing=()
for package in binutils cpio debian-archive-keyring dnsmasq-base iproute2 kmod squashfs-tools xz-utils; do
	[[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done

name=talos-$(find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -c 1-12)
# A lab runs as root, who finds by this link what another user has built.
link=../../../../bin/talos
kit=$(readlink "$link" || true)
if [[ ${kit##*/} == "$name" && -e $kit/complete ]] && ((${#missing[@]} == 0)); then
	echo "$kit"
	exit
fi

kit=${XDG_CACHE_HOME:-$HOME/.cache}/kubectl-pools/$name
mkdir -p "${kit%/*}" "${link%/*}"
exec 9>"$kit.lock"
flock 9

if ((${#missing[@]} > 0)) || [[ ! -e $kit/complete ]]; then
	as_root=(env DEBIAN_FRONTEND=noninteractive)
	((EUID == 0)) || as_root=(sudo "${as_root[@]}")
	"${as_root[@]}" apt-get update -qq >&2
	((${#missing[@]} == 0)) || "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
fi
if [[ ! -e $kit/complete ]]; then
	echo "Building Talos into $kit. The first time, this takes about 20 minutes on two cores." >&2
	rm -rf "$kit"
	./build.sh "$kit" >&2
	touch "$kit/complete"
fi
ln -sfn "$kit" "$link"
echo "$kit"
