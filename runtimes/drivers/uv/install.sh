#!/bin/sh
# The Python installer: "install.sh PHASE SPEC...".
set -eu

if ! command -v uv >/dev/null; then
	echo "This image has no uv in its PATH. Add uv to the image to install Python packages." >&2
	exit 1
fi
# -I keeps the layer's code out of the installer.
exec python3 -I -W ignore "${0%/*}/phases.py" "$@"
