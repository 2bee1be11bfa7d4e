#!/bin/sh
# The image's entry point. It gives the container a cgroup tree of its own, gets the language images, and runs `ctrbox serve` with its arguments.
set -eu
cgroups=/sys/fs/cgroup
socket=$CTRBOX_SOCKET
unset CTRBOX_SOCKET

fail() {
	echo "ctrbox: $1" >&2
	exit 1
}

if [ "${1-}" != --in-own-namespace ]; then
	unshare --cgroup true 2>/dev/null || fail "this container must be privileged"
	[ -e $cgroups/cgroup.controllers ] || fail "the node has cgroup v1, which cannot keep sandboxes under this container's limits; use one with cgroup v2"
	# The kubelet gives most pods a high OOM score, which is also their lowest. Sandboxes rank their processes from 0 up.
	[ "$(cat /proc/$$/oom_score_adj)" -le 0 ] || echo 0 >/proc/$$/oom_score_adj
	# A privileged container sees the node's whole tree. From here on its own cgroup is the top. tini reaps containerd's shims.
	CTRBOX_SOCKET=$socket exec unshare --cgroup tini -- "$0" --in-own-namespace "$@"
fi
shift
umount $cgroups
mount -t cgroup2 cgroup2 $cgroups
# At the pod's memory limit, the kubelet has the kernel kill all of its processes. One call is enough.
echo 0 >$cgroups/memory.oom.group

# A cgroup passes its controllers on only once it has no process of its own. `kubectl exec` can add one meanwhile.
mkdir -p $cgroups/daemon
for _ in 1 2 3 4 5; do
	while read -r pid; do
		echo "$pid" >$cgroups/daemon/cgroup.procs 2>/dev/null || true
	done <$cgroups/cgroup.procs
	! echo "+cpu +memory +pids" >$cgroups/cgroup.subtree_control || break
done

# Opening this loads the loop module.
[ -e /dev/loop-control ] || mknod -m 600 /dev/loop-control c 10 237

get_images() {
	imported=/var/lib/ctrbox/imported
	mkdir -p $imported
	for archive in /images/*.tar /images/*.tar.gz; do
		[ -f "$archive" ] || continue
		mark=$imported/$(stat --dereference --format '%s-%Y' "$archive")-${archive##*/}
		[ -e "$mark" ] || { ctrbox images import "$archive" && touch "$mark"; } || return
	done
	# shellcheck disable=SC2086 # The list is split into words.
	[ -z "${LANGUAGES-}" ] || ctrbox images build $LANGUAGES
}

# A replica that has had sessions must serve them, also while a registry is down.
get_images || [ -d /var/lib/ctrbox/disks ] || fail "a new replica needs its images; check the chart's values images.prebuilt and images.volume"

exec ctrbox serve --listen "unix://$socket" --group 0 "$@"
