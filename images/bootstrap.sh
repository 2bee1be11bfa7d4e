#!/bin/sh
# Fills an empty folder with a slim Debian. It runs as PID 1 of new PID and mount namespaces.
# Usage: bootstrap.sh MMDEBSTRAP KEYRING SUITE FOLDER, with SOURCES, APT_PROXY and CA_BUNDLE set.
set -eu
umask 022
mmdebstrap=$1 keyring=$2 suite=$3 root=$4

# Standard input ends when ctrbox dies.
trap 'exit 143' TERM
exec 3<&0
{ cat <&3 >/dev/null; kill -TERM $$; } &

cat >"$TMPDIR/apt.conf" <<CONFIG
Acquire::Languages "none";
Acquire::Retries "3";
Acquire::https::CAInfo "$CA_BUNDLE";
APT::Sandbox::User "root";
$APT_PROXY
CONFIG

# The image keeps this, for the packages that are installed later.
suggested=usr/share/doc/apt/examples/debian.sources
cat >"$TMPDIR/dpkg.cfg" <<CONFIG
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-include=/$suggested
path-exclude=/usr/share/info/*
path-exclude=/usr/share/lintian/*
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*
path-include=/usr/share/man/man[1-9]
CONFIG

set -- "$suite" "$root"
if [ -n "$SOURCES" ]; then
	printf '%s\n' "$SOURCES" >"$TMPDIR/mirror.list"
	set -- "$@" "$TMPDIR/mirror.list"
fi
chmod 755 "$root"
"$mmdebstrap" --mode=root --variant=apt --format=directory --keyring="$keyring" \
	--aptopt="$TMPDIR/apt.conf" --dpkgopt="$TMPDIR/dpkg.cfg" "$@" &
wait $!

# Nothing of the host stays. The archives become those that Debian's apt suggests.
cd "$root"
rm -f etc/apt/apt.conf.d/99mmdebstrap etc/apt/sources.list etc/apt/sources.list.d/* etc/hostname etc/resolv.conf
sed -e '/^#/d' -e 's/^Components:.*/Components: main/' "$suggested" >etc/apt/sources.list.d/debian.sources

# No package starts a service.
printf '#!/bin/sh\nexit 101\n' >usr/sbin/policy-rc.d
chmod 755 usr/sbin/policy-rc.d

# Some versions of mmdebstrap unpack the essential packages in full.
find dev usr/share/info usr/share/locale -mindepth 1 -delete
find usr/share/doc usr/share/man var/log ! -type d ! -name copyright ! -xtype d -delete
