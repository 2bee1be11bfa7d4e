#!/bin/sh
# The installer of JavaScript projects: "project.sh PHASE SPEC...", or in the session "project.sh setup FOLDER".
set -eu

if ! command -v node >/dev/null || ! command -v npm >/dev/null; then
	echo "This image lacks node or npm in its PATH. Add both to the image to install JavaScript projects." >&2
	exit 1
fi
program=builder.js
[ "$1" != setup ] || program=session.js
exec node "${0%/*}/$program" "$@"
