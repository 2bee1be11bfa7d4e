#!/bin/sh
# Runs the tests of hack/vm in Debian 13 guests with no network. VM_CASES chooses among them:
#   runc, crun    the .deb with that runtime, before and after a power cut
#   person        the README's commands, for a user whose sudo asks for a password
#   runner        the GitHub action's scripts, on a machine that is laid out as a hosted runner
# Usage: run.sh DEB GUEST_TEST, as root, from the checkout. VM_ACCEL=kvm is quicker where the host has it.
set -eu
deb=$1 tests=$2
guest=.tools/vm
minutes=${VM_MINUTES:-40}
if [ "$(uname -m)" != x86_64 ]; then
	echo "the guest is given this host's images, so this test needs an x86-64 host" >&2
	exit 1
fi

work=$(mktemp -d /var/tmp/ctrbox-vm-XXXXXX)
qemu=
trap '[ -z "$qemu" ] || kill $qemu; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP

hack/vm/disk.sh $guest

mkdir "$work/payload"
cp "$deb" "$work/payload/ctrbox.deb"
cp "$tests" "$work/payload/guest.test"
cp hack/vm/guest.sh "$work/payload"
tar -cf "$work/payload.tar" -C "$work/payload" .

# boot NAME [RUNTIME]: runs the guest until it has printed its verdict, and then ends it as a power cut would.
boot() {
	rm -f "$work/$1"
	mkfifo "$work/$1"
	timeout "${minutes}m" hack/vm/qemu.sh "$work" "boot_name=$1 runtime=${2:-runc}" -smp 1 -m 2048 -nic none -pidfile "$work/pid" </dev/null >"$work/$1" &
	qemu=$!
	verdict=none
	while IFS= read -r line; do
		printf '%s\n' "$line"
		case $line in
		"verdict: "*)
			verdict=$line
			kill -KILL "$(cat "$work/pid")"
			;;
		esac
	done <"$work/$1"
	wait $qemu 2>/dev/null || true
	qemu=
	case $verdict in
	"verdict: passed"*) return ;;
	none) echo "The guest gave no verdict within $minutes minutes. Its console:" && tail -n 50 "$work/console" ;;
	esac
	return 1
}

# fresh_disk IMAGE...: a new guest that has these images, from the containerd that the other tests share.
fresh_disk() {
	cp --sparse=always $guest/root.img "$work/root.img"
	VM_IMAGES=$work/images.tar "$tests" -test.run '^TestExportImages$' "$@"
	hack/vm/prepare.sh "$work/root.img" images "$work/images.tar"
	rm "$work/images.tar"
}

# Every boot runs, so that one run shows every failure.
status=0
for case in ${VM_CASES:-runc crun person runner}; do
	case $case in
	runc | crun)
		# Every session also runs Bash, so one image serves.
		fresh_disk python
		boot First "$case" || status=1
		boot Second "$case" || status=1
		;;
	person)
		fresh_disk python typescript javascript go rust bash
		hack/vm/prepare.sh "$work/root.img" clone "$PWD/$guest/go"
		boot Person || status=1
		;;
	runner)
		fresh_disk python
		hack/vm/prepare.sh "$work/root.img" clone "$PWD/$guest/go"
		boot Runner || status=1
		;;
	*) echo "VM_CASES takes runc, crun, person and runner" >&2 && exit 2 ;;
	esac
done
[ $status -eq 0 ] || exit 1
echo "Every guest passed."
