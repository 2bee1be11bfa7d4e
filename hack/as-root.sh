#!/bin/sh
# Runs a command as root, with this environment: its PATH, proxies and mirrors.
set -eu
if [ "$(id -u)" -eq 0 ]; then
	exec "$@"
fi
if ! command -v sudo >/dev/null; then
	echo "ctrbox needs root for this, and sudo is not installed; run it as root" >&2
	exit 1
fi
# HOME becomes root's, so that no file of root's lands in the user's caches. The tests build as the user, with DEVELOPER_HOME.
exec sudo --preserve-env --set-home env PATH="$PATH:/usr/sbin:/sbin" DEVELOPER_HOME="$HOME" "$@"
