#!/bin/sh
# Makes a guest in FOLDER: root.img, a Debian 13 with systemd and Debian's containerd, with its vmlinuz and initrd.img.
# At each boot the guest unpacks the tar archive that is its second disk, runs its guest.sh, and powers off.
# Usage: disk.sh FOLDER, as root. It does nothing if this version of the script has made that guest.
set -eu
PATH=$PATH:/usr/sbin:/sbin
folder=$1
! cmp -s "$0" "$folder/made-by" || exit 0
rm -f "$folder"/*.img "$folder/made-by"
mkdir -p "$folder"
tree=$(mktemp -d "$folder/tree.XXXXXX")
trap 'rm -rf --one-file-system "$tree"' EXIT
chmod 755 "$tree"

# The second list is what the .deb depends on, the third what a Kubernetes node needs, and the fourth what a clone needs.
# Its mmdebstrap is only downloaded, for `make run` to install.
# In namespaces of its own, mmdebstrap can leave no mount behind.
# shellcheck disable=SC2016 # mmdebstrap expands $1.
unshare --mount --pid --fork --kill-child mmdebstrap --mode=root --variant=apt --format=directory \
	--keyring=/usr/share/keyrings/debian-archive-keyring.gpg --aptopt='APT::Sandbox::User "root"' \
	--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
	--setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
	--setup-hook='printf "MODULES=list\nCOMPRESSLEVEL=1\n" >"$1/etc/initramfs-tools/conf.d/guest"' \
	--setup-hook='printf "virtio_pci\nvirtio_blk\next4\n" >"$1/etc/initramfs-tools/modules"' \
	--include=linux-image-cloud-amd64,initramfs-tools,zstd,apparmor,systemd-sysv,udev,dbus,containerd \
	--include=runc,libseccomp2,e2fsprogs,ca-certificates,passwd \
	--include=iproute2,nftables \
	--include=sudo,sudo-rs,crun,make,gcc,libc6-dev,pkg-config,libseccomp-dev,mmdebstrap,debian-archive-keyring \
	--customize-hook='chroot "$1" sh -c "dpkg --remove mmdebstrap && apt-get clean && apt-get install --download-only --no-install-recommends mmdebstrap"' \
	--skip=cleanup/apt \
	trixie "$tree" "$("$(dirname "$0")/../debian.sh" mirror)"

echo guest >"$tree/etc/hostname"
echo '/dev/vda / ext4 defaults 0 1' >"$tree/etc/fstab"
cat >"$tree/etc/systemd/system/guest.service" <<'UNIT'
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=oneshot
ExecStart=sh -c 'mkdir -p /opt/guest && tar -xf /dev/vdb -C /opt/guest && exec /opt/guest/guest.sh'
StandardOutput=tty
TTYPath=/dev/ttyS1
UNIT
mkdir -p "$tree/etc/systemd/system/graphical.target.wants"
ln -s ../guest.service "$tree/etc/systemd/system/graphical.target.wants/"

cp "$tree"/boot/vmlinuz-* "$folder/vmlinuz"
cp "$tree"/boot/initrd.img-* "$folder/initrd.img"
mkfs.ext4 -q -F -E lazy_itable_init=0 -d "$tree" "$folder/root.partial" 16G
mv "$folder/root.partial" "$folder/root.img"
cp "$0" "$folder/made-by"
