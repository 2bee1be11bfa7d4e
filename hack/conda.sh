#!/bin/sh
# Installs pinned packages from conda-forge, each in .tools/conda/NAME, and links their programs in .tools/conda/bin. It does nothing once they are there.
# Usage: conda.sh [node | kubernetes | cni]...
set -eu
cd "$(dirname "$0")/.."
folder=$PWD/.tools/conda

packages=
for group; do
	case $group in
	# Debian 12's and Ubuntu 24.04's Node.js is too old for E2B's SDK.
	node) packages="$packages nodejs=24.16.0" ;;
	kubernetes) packages="$packages kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16" ;;
	cni) packages="$packages cni-plugins=1.3.0" ;;
	*)
		sed -n 's/^# Usage/usage/p' hack/conda.sh >&2
		exit 2
		;;
	esac
done

# Two packages of tests may run this at once.
mkdir -p "$folder/bin"
exec 9>"$folder/lock"
flock 9

for package in $packages; do
	prefix=$folder/${package%=*}
	[ ! -e "$prefix/$package" ] || continue
	if [ ! -e "$folder/client/installed" ]; then
		python3 -m venv "$folder/client"
		"$folder/client/bin/pip" install --quiet py-rattler==0.30.0
		touch "$folder/client/installed"
	fi
	RATTLER_CACHE_DIR=$folder/cache "$folder/client/bin/python" runtimes/recipes/conda.py "$package" "$prefix"
	ln -sf "$prefix"/bin/* "$folder/bin"
	touch "$prefix/$package"
done
