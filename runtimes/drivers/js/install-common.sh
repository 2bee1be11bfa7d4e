# shellcheck shell=sh
# What the npm and Bun installers share.

layer=/ctrbox/packages
mkdir -p /ctrbox/call/project
cd /ctrbox/call/project || exit

export npm_config_cache=/ctrbox/call/cache npm_config_audit=false npm_config_fund=false
export npm_config_update_notifier=false npm_config_loglevel=error npm_config_logs_max=0
export npm_config_fetch_retries=1 npm_config_fetch_retry_mintimeout=500 npm_config_fetch_timeout=60000
# Fetching from git would run that repository's code while there is a network.
export npm_config_allow_git=none

# Native addons compile against the headers beside Node.js, which node-gyp would otherwise download.
use_local_headers() {
	if node=$(command -v node) && [ -f "${node%/bin/node}/include/node/node.h" ]; then
		export npm_config_nodedir="${node%/bin/node}"
	fi
	if gyp=$(command -v node-gyp); then
		npm_config_node_gyp=$(readlink -f "$gyp")
		export npm_config_node_gyp
	fi
}

# Downloads only the packages that the earlier layer lacks. It fails where the whole tree has to be installed.
fetch_added() {
	[ -d /ctrbox/call/earlier/node_modules ] && command -v npm >/dev/null && node "${0%/*}/manifest.js" missing >added || return 1
	cut -d' ' -f1 added | xargs -r npm pack --ignore-scripts >/dev/null || exit
	: >/ctrbox/call/extends
}

# Unpacks those, and runs their scripts.
build_added() {
	while read -r _ archive location; do
		mkdir -p "$layer/$location"
		tar -xzf "$archive" -C "$layer/$location" --strip-components=1 --delay-directory-restore --warning=none
		chmod -R u+rwX "$layer/$location"
	done <added
	cd "$layer" || exit
	use_local_headers
	cut -d' ' -f3 /ctrbox/call/project/added | sed 's|^|./|' | xargs -r npm rebuild --offline
	finish_layer
}

# Leaves only packages and commands. A lock file would name the registry.
finish_layer() {
	cd "$layer" || exit
	rm -rf package.json package-lock.json bun.lock .npmrc node_modules/.package-lock.json node_modules/.cache
	mkdir -p node_modules/.bin
	ln -sfn node_modules/.bin bin
}
