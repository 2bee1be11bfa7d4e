#!/bin/sh
# Installs what a Debian or Ubuntu machine lacks to build and run ctrbox, and nothing else.
# Usage: setup.sh [--go | --tests | --browser | --linters | --dist | --dist-tests | --vm | --kubernetes | --mac]
set -eu
here=$(dirname "$0")
PATH=$PATH:/usr/sbin:/sbin
missing=

# need PACKAGE COMMAND...: the package is missing if the command fails.
need() {
	package=$1
	shift
	"$@" >/dev/null 2>&1 || missing="$missing $package"
}

need_to_build() {
	need gcc command -v gcc
	need libc6-dev test -e /usr/include/stdio.h
	need pkg-config command -v pkg-config
	need libseccomp-dev test -e /usr/include/seccomp.h
}

need_to_run() {
	need runc command -v runc
	need e2fsprogs command -v mkfs.ext4
	need mmdebstrap command -v mmdebstrap
	need debian-archive-keyring test -e /usr/share/keyrings/debian-archive-keyring.gpg
	need ca-certificates test -e /etc/ssl/certs/ca-certificates.crt
}

# The other of the two architectures that ctrbox is released for.
case $(uname -m) in
x86_64) foreign=arm64 foreign_cpu=aarch64 ;;
*) foreign=amd64 foreign_cpu=x86_64 ;;
esac

[ "${1-}" = --go ] || need_to_build
case ${1-} in
"") need_to_run ;;
--go)
	need make command -v make
	need golang-go command -v go
	;;
--tests)
	need_to_run
	need python3-venv python3 -c 'import ensurepip'
	need git command -v git
	need tmux command -v tmux
	;;
--browser)
	need_to_run
	need chromium command -v chromium
	;;
--linters)
	need python3-venv python3 -c 'import ensurepip'
	need shellcheck command -v shellcheck
	;;
--dist)
	need_to_run
	need "gcc-$(echo $foreign_cpu | tr _ -)-linux-gnu" command -v $foreign_cpu-linux-gnu-gcc
	need libc6-dev-$foreign-cross test -e /usr/$foreign_cpu-linux-gnu/include/stdio.h
	;;
--dist-tests)
	need nodejs command -v node
	need npm command -v npm
	need git command -v git
	need python3-pip python3 -m pip --version
	need skopeo command -v skopeo
	need ruby command -v ruby
	# Unlike qemu-user-static and qemu-user-binfmt, this package registers nothing with the kernel.
	need qemu-user command -v qemu-$foreign_cpu
	;;
--vm)
	need_to_run
	need git command -v git
	need qemu-system-x86 command -v qemu-system-x86_64
	;;
--kubernetes)
	need_to_run
	need python3-venv python3 -c 'import ensurepip'
	need qemu-system-x86 command -v qemu-system-x86_64
	need socat command -v socat
	;;
--mac)
	need_to_run
	need qemu-system-arm command -v qemu-system-aarch64
	need ipxe-qemu test -e /usr/lib/ipxe/qemu/efi-virtio.rom
	need openssh-client command -v ssh
	need kmod command -v depmod
	need cpio command -v cpio
	need xz-utils command -v xzcat
	need git command -v git
	# These two are a Mac's tar and awk.
	need libarchive-tools command -v bsdtar
	need original-awk command -v original-awk
	;;
*)
	sed -n 's/^# Usage/usage/p' "$0" >&2
	exit 2
	;;
esac

[ -n "$missing" ] || exit 0
if ! command -v apt-get >/dev/null; then
	echo "This is not Debian or Ubuntu. Install the equivalents of these packages, then try again:$missing" >&2
	exit 1
fi
echo "Installing$missing"
# One broken third-party archive must not stop the install.
"$here/as-root.sh" apt-get update -qq || true
# shellcheck disable=SC2086 # The list is split into words.
"$here/as-root.sh" env DEBIAN_FRONTEND=noninteractive \
	apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 $missing
