#!/bin/sh
# Reads Debian's archive with an apt state of its own, so that the host's architectures and packages stay as they are.
# Usage: debian.sh mirror                                 print the archive that the host uses, or else mmdebstrap's default
#        debian.sh unpack SUITE ARCH FOLDER PACKAGE...    unpack the packages, without what they depend on
#        debian.sh fetch SUITE ARCH FOLDER PACKAGE...     download the packages, with all that they depend on
#        debian.sh resolve SUITE ARCH PACKAGE...          fail unless they can be installed together
set -eu

mirror() {
	# shellcheck disable=SC2016 # apt expands it.
	found=${CTRBOX_DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)}
	echo "${found:-$(default_mirror)}"
}

# The hook fails, so mmdebstrap stops before it fetches anything.
default_mirror() {
	# shellcheck disable=SC2016 # mmdebstrap expands $1.
	mmdebstrap --mode=chrootless --variant=extract --skip=check/chrootless --setup-hook='cat "$1/etc/apt/sources.list"; false' \
		sid /dev/null </dev/null 2>&1 | sed -n 's,^deb .*\(https*://[^ ]*\).*,\1,p'
}

# use SUITE ARCH [SUITE]: from here on apt-get sees only those suites and that architecture. Lists are kept for an hour.
use() {
	archive=$(mirror)
	if [ -z "$archive" ]; then
		echo "neither this host's apt nor mmdebstrap names a Debian archive; set CTRBOX_DEBIAN_MIRROR to the URL of one" >&2
		exit 1
	fi
	state=$(cd "$(dirname "$0")/.." && pwd)/.tools/apt/${3:-$1}-$2
	mkdir -p "$state/lists/partial" "$state/cache" "$state/empty"
	for suite in "$1" ${3-}; do
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $suite main"
	done >"$state/sources.list"
	cat >"$state/apt.conf" <<-CONFIG
		Dir::State "$state";
		Dir::State::status "/dev/null";
		Dir::Cache "$state/cache";
		Dir::Etc::SourceList "$state/sources.list";
		Dir::Etc::SourceParts "$state/empty";
		Dir::Etc::PreferencesParts "$state/empty";
		APT::Architecture "$2";
		APT::Architectures { "$2"; };
		APT::Sandbox::User "$(id -un)";
		Acquire::Languages "none";
		Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	CONFIG
	if [ -z "$(find "$state" -maxdepth 1 -name updated -mmin -60)" ]; then
		private_apt update --error-on=any
		touch "$state/updated"
	fi
}

# --config-file is read last, so it wins over the host's settings and keeps its proxy.
private_apt() { apt-get -qq --config-file "$state/apt.conf" "$@"; }

case ${1-}:$# in
mirror:1) mirror ;;
unpack:[1-4] | fetch:[1-4] | resolve:[1-3]) exec "$0" ;;
unpack:*)
	use "$2" "$3"
	folder=$4
	shift 4
	mkdir -p "$(dirname "$folder")"
	scratch=$(mktemp -d "$folder.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	(cd "$scratch" && private_apt download "$@")
	for package in "$scratch"/*.deb; do
		dpkg -x "$package" "$scratch/tree"
	done
	mv -T "$scratch/tree" "$folder"
	;;
fetch:*)
	use "$2" "$3"
	folder=$4
	shift 4
	mkdir -p "$folder/partial"
	private_apt install --download-only --no-install-recommends -o Dir::Cache::Archives="$(realpath "$folder")" "$@"
	;;
resolve:*)
	use "$2" "$3" "$2-backports"
	shift 3
	private_apt install --simulate --no-install-recommends "$@" >/dev/null
	;;
*)
	sed -n 's/^# \(Usage:\|      \)/\1/p' "$0" >&2
	exit 2
	;;
esac
