#!/bin/sh
# Installs TypeScript packages with Bun. docs/languages.md describes the phases.
set -eu
here=$(dirname "$0")
# shellcheck source=install-common.sh
. "$here/install-common.sh"
export BUN_INSTALL_CACHE_DIR=/ctrbox/call/cache
# Bun looks for the registries of scopes only in the usual places.
if [ -f "${npm_config_userconfig:-}" ]; then
	cp "$npm_config_userconfig" .npmrc
fi

bun_install() {
	bun install --no-progress --no-summary --linker=hoisted --backend=copyfile "$@"
}

phase=$1
shift
case $phase in
resolve)
	# Bun keeps each version in a lock file that still fits, so a lock file of the held ones prefers them.
	if bun "$here/manifest.js" held "$@"; then
		bun_install --lockfile-only --ignore-scripts >/dev/null 2>&1 || rm -f bun.lock
	fi
	bun "$here/manifest.js" wanted "$@"
	bun_install --lockfile-only --ignore-scripts
	bun "$here/manifest.js" bun
	;;
fetch)
	fetch_added || bun_install --frozen-lockfile --ignore-scripts
	;;
build)
	if [ -e /ctrbox/call/extends ]; then
		build_added
		exit
	fi
	mv node_modules package.json bun.lock "$layer"
	cd "$layer"
	use_local_headers
	# This runs the scripts that fetch left out. It also fails where there are none.
	if ! output=$(bun pm trust --all 2>&1); then
		echo "$output"
		case $output in
		*"0 scripts ran"*) ;;
		*) exit 1 ;;
		esac
	fi
	finish_layer
	;;
*)
	echo "unknown phase: $phase" >&2
	exit 2
	;;
esac
