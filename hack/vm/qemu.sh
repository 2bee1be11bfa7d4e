#!/bin/sh
# Boots WORK/root.img, a copy of disk.sh's guest, with WORK/payload.tar. What its guest.sh prints is this script's output.
# Usage: qemu.sh WORK KERNEL_ARGUMENTS QEMU_ARGUMENT..., from the checkout
set -eu
work=$1 arguments=$2
shift 2
# These spare the emulator work. With fixed addresses, it translates a library once and not for each process.
quick="norandmaps mitigations=off init_on_alloc=0 tsc=reliable nowatchdog cryptomgr.notests systemd.getty_auto=no systemd.mask=e2scrub_reap.service"
# Newer processors' string instructions only slow the emulation down.
exec qemu-system-x86_64 -accel "${VM_ACCEL:-tcg}" -cpu Nehalem -nodefaults -display none -no-reboot \
	-kernel .tools/vm/vmlinuz -initrd .tools/vm/initrd.img -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 $quick $arguments" \
	-drive "file=$work/root.img,format=raw,if=virtio" -drive "file=$work/payload.tar,format=raw,if=virtio,readonly=on" \
	-device virtio-rng-pci -serial "file:$work/console" -serial stdio "$@"
