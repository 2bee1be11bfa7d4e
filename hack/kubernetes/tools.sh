#!/bin/sh
# Installs pinned builds of Kubernetes, etcd and Helm from conda-forge, in .tools/kubernetes/bin. It does nothing once they are there.
# Usage: tools.sh [--node]    --node adds the CNI plugins, in .tools/kubernetes/cni-plugins/lib/cni
set -eu
cd "$(dirname "$0")/../.."
folder=$PWD/.tools/kubernetes
packages="kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16"
[ "${1-}" != --node ] || packages="$packages cni-plugins=1.3.0"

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
