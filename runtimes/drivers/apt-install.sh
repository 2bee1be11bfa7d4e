#!/bin/sh
# Installs Debian packages into the builder's root, which becomes the layer.
set -euf

phase=$1
shift
scratch=/ctrbox/call

if ! command -v apt-get >/dev/null; then
	echo "This image has no apt-get. Add system packages to the image itself." >&2
	exit 1
fi

# The lists and the downloads stay out of the layer. APT_CONFIG, if set, has the host's mirror.
mkdir -p $scratch/lists/partial $scratch/cache/archives/partial
cat - "${APT_CONFIG:-/dev/null}" >$scratch/apt.conf <<END
Dir::State::Lists "$scratch/lists";
Dir::Cache "$scratch/cache";
Acquire::Languages "none";
Acquire::Retries "2";
Acquire::http::Timeout "30";
APT::Cmd::Pattern-Only "true";
APT::Get::Assume-Yes "true";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
APT::Update::Error-Mode "any";
DPkg::Options { "--force-unsafe-io"; "--force-confold"; };
DPkg::Use-Pty "false";
END
export APT_CONFIG=$scratch/apt.conf DEBIAN_FRONTEND=noninteractive

# An image may forbid apt's cache, without which each command would parse the lists again.
apt_get() {
	apt-get -q -o Dir::Cache::pkgcache=pkgcache.bin "$@"
}

resolve() {
	apt_get -q update
	apt_get install --simulate --no-remove --no-upgrade -- "$@" >$scratch/plan || {
		sed -n '/unmet dependencies/,$p' $scratch/plan
		exit 1
	}
	awk '$1 == "Inst" { version = $3 ~ /^\[/ ? $4 : $3; print $2, substr(version, 2) }' $scratch/plan >$scratch/resolved
	for spec; do
		name=${spec%%=*}
		# shellcheck disable=SC2016 # These are dpkg's variables.
		cut -d' ' -f1 $scratch/resolved | grep -qxF -- "$name" ||
			dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Version}\n' -- "$name" 2>/dev/null |
			awk '$1 == "installed" { print $2, $3, "image" }' >>$scratch/resolved
	done
}

build() {
	# No package's script may start a service.
	if [ ! -e /usr/sbin/policy-rc.d ]; then
		printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
		chmod 755 /usr/sbin/policy-rc.d
	fi
	apt_get install --no-download --no-remove --no-upgrade -- "$@"
	set +f
	rm -f /var/log/apt/* /var/log/dpkg.log /var/lib/dpkg/*-old /var/cache/debconf/*-old
}

case $phase in
resolve) resolve "$@" ;;
fetch) apt_get -q install --download-only --no-remove --no-upgrade -- "$@" ;;
build) build "$@" ;;
*) echo "unknown phase $phase" >&2 && exit 1 ;;
esac
