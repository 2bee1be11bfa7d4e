#!/bin/sh
# The installer of Python projects: "project.sh PHASE SPEC...", or in the session "project.sh setup FOLDER".
set -eu

if ! command -v uv >/dev/null; then
	echo "This image has no uv in its PATH. Add uv to the image to install Python projects." >&2
	exit 1
fi
program=project.py
[ "$1" != setup ] || program=editable.py
# -E and -s keep the layer's code out of the installer.
exec python3 -BEs -W ignore "${0%/*}/$program" "$@"
