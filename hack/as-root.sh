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
# The variables go through a file. sudo-rs has no way to keep them all, and sudo writes those that are named into its log.
variables=$(mktemp)
trap 'rm -f "$variables"' EXIT
trap 'exit 130' INT TERM HUP
(
	# HOME becomes root's, so that no file of root's lands in the user's caches. The tests build as the user, with DEVELOPER_HOME.
	export DEVELOPER_HOME="$HOME" PATH="$PATH:/usr/sbin:/sbin"
	unset HOME USER LOGNAME SUDO_USER SUDO_UID SUDO_GID
	export -p
) >"$variables"
# shellcheck disable=SC2016 # root's shell expands these.
sudo --set-home /bin/sh -c '. "$0" && rm "$0" && exec "$@"' "$variables" "$@"
