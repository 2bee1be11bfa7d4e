#!/bin/bash
# The steps of action.yml. Usage: setup.sh describe | build | install
set -euo pipefail
cd "$(dirname "$0")/../../.."
work=$RUNNER_TEMP/ctrbox

# digest PATH...: a name for these files' contents. An action's folder is no git checkout, and outside hashFiles' reach.
digest() { find "$@" -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16; }

case $1 in
describe)
	platform=${ImageOS:-linux}-$(uname -m)
	{
		echo "programs=$platform-$(digest go.mod go.sum Makefile cmd ctr hack images internal oci pool runtimes snapshots)"
		echo "go=$(command -v go)"
		# A new month brings Debian's updates.
		echo "images=$(uname -m)-${IMAGES//,/+}-$(date -u +%Y%m)-$(digest images runtimes)"
	} >>"$GITHUB_OUTPUT"
	;;
build)
	# The runner's own Go fetches the version that go.mod names, so the job's toolchain stays as it is.
	GOTOOLCHAIN=auto make ready
	hack/packaging/tree.sh linux bin "$work/tree"
	ln -s share/ctrbox/install.sh "$work/tree/install.sh"
	;;
install)
	# A running job cannot join a new group, so the socket is opened to the one that it has.
	sudo mkdir -p /etc/ctrbox
	[ -e /etc/ctrbox/config.toml ] || printf '[server]\ngroup = "%s"\n' "$(id -gn)" | sudo tee /etc/ctrbox/config.toml >/dev/null
	if [ -e "$work/images.tar" ]; then
		sudo "$work/tree/bin/ctrbox" images import "$work/images.tar"
	fi
	# Anybody can write to a runner's /usr/local/bin and /opt, so the daemon's program must lie elsewhere.
	"$work/tree/install.sh" --prefix /usr/lib/ctrbox --no-share --claude none ${IMAGES:+--images "$IMAGES"}
	sudo ln -sf /usr/lib/ctrbox/bin/ctrbox /usr/local/bin/ctrbox
	[ -e "$work/images.tar" ] || ctrbox images export --output "$work/images.tar"
	ctrbox doctor --offline
	;;
esac
