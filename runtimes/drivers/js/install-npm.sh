#!/bin/sh
# Installs JavaScript packages with npm. docs/languages.md describes the phases.
set -eu
here=$(dirname "$0")
# shellcheck source=install-common.sh
. "$here/install-common.sh"

phase=$1
shift
case $phase in
resolve)
	# npm keeps each version in a lock file that still fits, so a lock file of the held ones prefers them.
	if node "$here/manifest.js" held "$@"; then
		npm install --package-lock-only --ignore-scripts --force >/dev/null 2>&1 || rm -f package-lock.json
	fi
	node "$here/manifest.js" wanted "$@"
	npm install --package-lock-only --ignore-scripts
	node "$here/manifest.js" npm
	;;
fetch)
	fetch_added || npm ci --ignore-scripts
	;;
build)
	if [ -e /ctrbox/call/extends ]; then
		build_added
		exit
	fi
	mv node_modules package.json "$layer"
	cd "$layer"
	use_local_headers
	npm rebuild --offline
	finish_layer
	;;
*)
	echo "unknown phase: $phase" >&2
	exit 2
	;;
esac
