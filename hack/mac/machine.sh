#!/bin/bash
# The machine behind the stand-ins for colima and limactl: the ARM64 guest, reached through ssh as Lima reaches its own.
# Usage: machine.sh start | stop | run COMMAND, with GUEST naming the folder that disk.sh has made
set -euo pipefail
PATH=/usr/bin:/bin
here=$(dirname "$(readlink -f "$0")")

enter() {
	ssh -F /dev/null -i "$GUEST/key" -p "$(cat "$GUEST/port")" -o ControlPath="$GUEST/ssh" -o BatchMode=yes -o LogLevel=ERROR \
		-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null ada@127.0.0.1 "$@"
}

# Lima publishes each of the guest's listeners on the Mac's loopback, under the same number.
publish_ports() {
	declare -A published
	# shellcheck disable=SC2016 # The guest's shell expands these.
	sleep infinity | enter 'while read -rt 1; [ $? -gt 128 ]; do
		while read -r _ near _ state _; do [[ $near$state != 0100007F:*0A ]] || echo $((16#${near#*:})); done </proc/net/tcp
	done' | while read -r port; do
		[ -n "${published[$port]-}" ] || enter -O forward -L "127.0.0.1:$port:127.0.0.1:$port" </dev/null || true
		published[$port]=yes
	done
}

case $1 in
start) setsid "$0" serve </dev/null >"$GUEST/log" 2>&1 &
	echo $! >"$GUEST/group"
	until enter -O check 2>/dev/null; do
		kill -0 $! || { cat "$GUEST/log" >&2 && exit 1; }
		sleep 1
	done
	;;
serve)
	port=$((20000 + RANDOM % 10000))
	echo $port >"$GUEST/port"
	# The emulator runs as the Mac's user, so that user owns whatever the guest writes in the home.
	"$here/qemu.sh" "$GUEST" "$GUEST/root.img" "systemd.mount-extra=home:$HOME:9p:trans=virtio,msize=262144" -serial "file:$GUEST/console" \
		-nic "user,model=virtio-net-pci,ipv6=off,hostfwd=tcp:127.0.0.1:$port-:22" -virtfs "local,path=$HOME,mount_tag=home,security_model=none" &
	until enter -o ConnectTimeout=20 -M -N -f; do
		if ! kill -0 $! || [ $SECONDS -gt 600 ]; then kill 0; fi
		sleep 2
	done
	publish_ports &
	wait -n
	kill 0
	;;
stop)
	enter sudo systemctl poweroff || true
	timeout 120 tail --pid "$(cat "$GUEST/group")" -f /dev/null || kill -- "-$(cat "$GUEST/group")"
	;;
run) enter "cd /; exec bash --login -c $(printf %q "$2")" ;;
esac
