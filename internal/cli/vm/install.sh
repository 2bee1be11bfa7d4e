#!/bin/sh
# Runs as root in the virtual machine: unpacks ctrbox's programs from standard input, and installs what they need.
# Usage: install.sh FOLDER
set -eu
folder=$1
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
umask 022

# Each is renamed into place, so a server that runs keeps its own, and a broken transfer changes nothing.
mkdir -p "$folder"
fresh=$(mktemp -d "$folder/.new-XXXXXX")
trap 'rm -rf "$fresh"' EXIT
tar -x -m -o -f - -C "$fresh"
mv -f "$fresh"/* "$folder"

missing=
command -v runc >/dev/null || missing="$missing runc"
command -v mkfs.ext4 >/dev/null || missing="$missing e2fsprogs"
command -v mmdebstrap >/dev/null || missing="$missing mmdebstrap"
[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || missing="$missing debian-archive-keyring"
[ -n "$missing" ] || exit 0
if ! command -v apt-get >/dev/null; then
	echo "The machine is not Debian or Ubuntu. Install the equivalents of these packages in it:$missing" >&2
	exit 1
fi
# One broken third-party archive must not stop the install.
apt-get update -qq || true
# shellcheck disable=SC2086 # The list is split into words.
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 $missing </dev/null
