#!/bin/sh
# Runs the ARM64 guest with Colima's 2 GiB. A second core would only slow the emulation down. VM_ACCEL=kvm is quicker on an ARM64 host.
# Usage: qemu.sh FOLDER DISK KERNEL_ARGUMENTS [QEMU_ARGUMENT]...
set -eu
folder=$1 disk=$2 arguments=$3
shift 3
cpu=neoverse-n1
[ "${VM_ACCEL-}" != kvm ] || cpu=host
# These spare the emulator work. With fixed addresses, it translates a library once and not for each process.
quick="norandmaps mitigations=off init_on_alloc=0 nowatchdog cryptomgr.notests systemd.getty_auto=no"
exec qemu-system-aarch64 -machine virt -accel "${VM_ACCEL:-tcg}" -cpu $cpu -smp 1 -m 2048 -nodefaults -display none -no-reboot \
	-kernel "$folder/vmlinuz" -initrd "$folder/initrd.img" -append "console=ttyAMA0 quiet panic=-1 $quick $arguments" \
	-drive "file=$disk,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci "$@"
