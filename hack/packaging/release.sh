#!/bin/sh
# Writes one platform's archive, and for Linux its .deb, into dist/. `make dist` builds the programs and runs this.
# Usage: release.sh SYSTEM ARCH VERSION BUILD_FOLDER
set -eu
umask 022
system=$1 arch=$2 version=$3 build=$4
here=$(dirname "$0")
name=ctrbox-$version-$system-$arch
# The glibc of Ubuntu 22.04, which is older than Debian 12's.
oldest_glibc=2.35

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# shellcheck source=reproducible.sh
. "$here/reproducible.sh"

newest=$({
	echo $oldest_glibc
	readelf --version-info "$build/linux-$arch/ctrbox" | sed -n 's/.*Name: GLIBC_\([0-9.]*\).*/\1/p'
} | sort -V | tail -n 1)
if [ "$newest" != $oldest_glibc ]; then
	echo "this build needs glibc $newest, and a release must run on $oldest_glibc; build it on Debian 12 or Ubuntu 22.04" >&2
	exit 1
fi

mkdir -p dist
"$here/tree.sh" "$system" "$build/$system-$arch" "$scratch/$name" "$build/linux-$arch"
ln -s share/ctrbox/install.sh "$scratch/$name/install.sh"
pack -C "$scratch" -z -f "dist/$name.tar.gz" "$name"
[ "$system" = linux ] || exit 0

root=$scratch/deb
mkdir -p "$root/DEBIAN"
rm "$scratch/$name/install.sh"
mv "$scratch/$name" "$root/usr"
mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
cp "$root/usr/share/doc/ctrbox/LICENSE" "$root/usr/share/doc/ctrbox/copyright"
for script in postinst prerm postrm; do
	install "$here/$script.sh" "$root/DEBIAN/$script"
done
# runc has no version here: Docker's containerd.io provides it without one, and conflicts with any other. `ctrbox doctor` checks it.
cat >"$root/DEBIAN/control" <<CONTROL
Package: ctrbox
Version: $version
Architecture: $arch
Maintainer: ${DEB_MAINTAINER:-The ctrbox authors}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: libc6 (>= $oldest_glibc), libseccomp2 (>= 2.5.3), runc, e2fsprogs, ca-certificates, passwd
Recommends: mmdebstrap, debian-archive-keyring
Section: devel
Priority: optional
Description: MCP server that runs code in hardened containerd sandboxes
 It runs Python, TypeScript, JavaScript, Go, Rust and Bash, on the system's
 containerd or on one of its own.
CONTROL
dpkg-deb --root-owner-group -Zzstd --build "$root" "dist/ctrbox_${version}_$arch.deb"
