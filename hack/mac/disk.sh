#!/bin/sh
# Makes an ARM64 guest in FOLDER: root.img, a Debian 13 with systemd, containerd and sshd, with its vmlinuz and initrd.img.
# No ARM64 program runs on this host. The packages are only unpacked here, and the guest installs them at a first boot.
# Usage: disk.sh FOLDER, as root
set -eu
PATH=$PATH:/usr/sbin:/sbin
here=$(dirname "$0")
folder=$1
mkdir -p "$folder"
work=$(mktemp -d "$folder/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
tree=$work/tree

debian=$here/../debian.sh
"$debian" unpack trixie arm64 "$work/kernel" busybox-static '?reverse-depends(?exact-name(linux-image-arm64))'
"$debian" fetch trixie arm64 "$tree/var/cache/apt/archives" '?essential' mawk apt systemd-sysv udev kmod dbus sudo openssh-server containerd runc ca-certificates
for package in "$tree"/var/cache/apt/archives/base-files_*.deb "$tree"/var/cache/apt/archives/*.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$tree"
done
mkdir -p "$tree/etc/apt/sources.list.d"
echo "deb $("$debian" mirror) trixie main" >"$tree/etc/apt/sources.list.d/debian.list"

# The first boot needs the disk before any package works, so the initrd is made by hand.
release=$(ls "$work/kernel/usr/lib/modules")
mv "$work/kernel/boot/vmlinuz-$release" "$folder/vmlinuz"
mv "$work/kernel/usr/lib/modules" "$tree/usr/lib"
depmod --basedir "$tree/usr" "$release"
mkdir -p "$work/initrd/root" "$work/initrd/dev"
cp "$work/kernel/usr/bin/busybox" "$work/initrd"
{
	echo '#!/busybox sh'
	modprobe --dirname "$tree/usr" --set-version "$release" --show-depends --all virtio_pci virtio_blk crc32c_generic ext4 |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		xzcat "$module" >"$work/initrd/${module##*/}.ko"
		echo "/busybox insmod /${module##*/}.ko"
	done
	echo '/busybox mount -t devtmpfs dev /dev && /busybox mount -t ext4 /dev/vda /root && /busybox mount --move /dev /root/dev'
	# shellcheck disable=SC2016 # The kernel sets it, from its command line.
	echo 'exec /busybox switch_root /root "${first:-/sbin/init}"'
} >"$work/initrd/init"
chmod 755 "$work/initrd/init"
(cd "$work/initrd" && find . | cpio --quiet --create --format=newc) >"$folder/initrd.img"

# The guest reaches the registries as this host does.
mkdir -p "$tree/proc" "$tree/sys" "$tree/usr/local/share" "$tree/var/lib/dpkg"
cp -RL /usr/local/share/ca-certificates "$tree/usr/local/share"
rm -f "$folder/key"
ssh-keygen -q -t ed25519 -N '' -f "$folder/key"
mv "$folder/key.pub" "$tree/etc/ssh/ada.pub"
echo 'AuthorizedKeysFile /etc/ssh/%u.pub' >"$tree/etc/ssh/sshd_config.d/guest.conf"
cp "$here/first-boot.sh" "$tree"
mkfs.ext4 -q -F -d "$tree" "$work/root.img" 30G
"$here/qemu.sh" "$folder" "$work/root.img" first=/first-boot.sh -serial stdio </dev/null | tee "$work/console"
grep -q '^installed' "$work/console"
mv "$work/root.img" "$folder"
