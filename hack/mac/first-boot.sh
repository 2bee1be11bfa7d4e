#!/bin/sh
# Runs as the guest's first process: installs the unpacked packages, and lays the machine out as Lima does.
set -eu
export PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive
mount -t proc proc /proc
mount -t sysfs sys /sys

ln -sf mawk /usr/bin/awk
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
dpkg --force-depends --force-unsafe-io --force-confnew --install /var/cache/apt/archives/*.deb
rm /usr/sbin/policy-rc.d /var/cache/apt/archives/*.deb /first-boot.sh

echo colima >/etc/hostname
echo '127.0.0.1 localhost colima' >/etc/hosts
# This is QEMU's own resolver, which asks the host's.
echo 'nameserver 10.0.2.3' >/etc/resolv.conf
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\n' >/etc/systemd/network/wired.network
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer systemd-networkd-wait-online.service

useradd --create-home --uid 501 --shell /bin/bash --home-dir /home/ada.linux ada
echo 'ada ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ada
echo 'echo "Welcome to the machine"' >/etc/profile.d/welcome.sh

sync
echo installed
echo u >/proc/sysrq-trigger
echo o >/proc/sysrq-trigger
sleep 60
