#!/bin/sh
# Does on this host, in a chroot of a guest's disk, what would take the emulator hours.
# Usage: prepare.sh DISK images ARCHIVE    import images into the guest's containerd, in the namespace VM_NAMESPACE or else ctrbox
#        prepare.sh DISK clone CACHE       add Go, and a built copy of this checkout that belongs to uid 1000. CACHE keeps Go's caches between runs
# Run it as root, from the checkout.
set -eu
# In namespaces of its own, it can leave no mount and no process behind.
[ $$ -eq 1 ] || exec unshare --mount --pid --fork --kill-child "$0" "$@"
disk=$1 action=$2 source=$3
root=$(dirname "$disk")/root
mkdir -p "$root"
mount -o loop "$disk" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs run "$root/run"
mount --bind /dev "$root/dev"
inside() { chroot "$root" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"; }

case $action in
images)
	echo 'version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri"]' >"$root/run/containerd.toml"
	inside containerd --config /run/containerd.toml --log-level error &
	until inside ctr --connect-timeout 1s version >/dev/null 2>&1; do kill -0 $!; done
	inside ctr --namespace "${VM_NAMESPACE:-ctrbox}" images import - <"$source"
	;;
clone)
	mkdir -p "$source" "$root/usr/src/ctrbox" "$root/var/cache/go" "$root/run/modules" "$root/run/cache"
	cp -a "$(go env GOROOT)" "$root/usr/local/go"
	ln -s ../go/bin/go "$root/usr/local/bin"
	printf 'GOPATH=/var/cache/go\nGOCACHE=/var/cache/go/build\nGOPROXY=off\n' >>"$root/usr/local/go/go.env"
	git -c safe.directory='*' ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$root/usr/src/ctrbox"
	chown -R 1000:1000 "$root/usr/src/ctrbox" "$source"
	# The modules come from the cache of the user who has just built the same checkout.
	mount --bind "$(HOME=${DEVELOPER_HOME:-$HOME} go env GOMODCACHE)/cache/download" "$root/run/modules"
	mount --bind "$source" "$root/var/cache/go"
	inside HOME=/run/cache GOPROXY=file:///run/modules GOFLAGS='-trimpath -buildvcs=false' setpriv --reuid 1000 --regid 1000 --clear-groups \
		sh -euc 'cd /usr/src/ctrbox; make --silent all; go build -o /dev/null ./hack/demo'
	umount "$root/var/cache/go"
	cp -a "$source/." "$root/var/cache/go"
	;;
esac
sync -f "$root"
