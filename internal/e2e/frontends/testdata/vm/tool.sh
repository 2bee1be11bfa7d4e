#!/bin/bash
# Stands in for colima and limactl, by the name under which it is called. The "machine" is this host.
#
# As they do, it lists a JSON object a line, quotes a command's words for a login shell whose profile
# prints, and passes on neither variables nor signals. colima turns every failure into exit code 1.
# The folder above this file's has a file for each machine, the guest's variables, and a log of calls.
set -eu
root=$(dirname "$(dirname "$0")")
tool=$(basename "$0")
verb=$1
echo "$tool ${*:1:10} [${COLIMA_HOME-}]" >>"$root/calls"
shift

name=default
if [ "$tool" = colima ]; then
	[ "${1-}" != --profile ] || { name=$2 && shift 2; }
	[ "${1-}" != -- ] || shift
elif [ "$verb" = shell ]; then
	[ "$1" != --workdir ] || shift 2
	name=$1
	shift
else
	for word; do
		case $word in
		--name=*) name=${word#--name=} ;;
		-* | template:*) ;;
		*) name=$word ;;
		esac
	done
fi
machine=$root/machines/$tool-$name

case $tool:$verb in
*:list)
	for machine in "$root/machines/$tool"-*; do
		[ -e "$machine" ] || { echo 'level=warning msg="No instance found."' >&2 && continue; }
		printf '{"name":"%s","status":"%s","arch":"%s","cpus":2,"memory":2147483648}\n' \
			"${machine#"$root/machines/$tool"-}" "$(cat "$machine")" "$(uname -m)"
	done
	;;
*:start)
	echo Running >"$machine"
	;;
colima:ssh | limactl:shell)
	if ! grep -qs Running "$machine"; then
		echo "level=fatal msg=\"$name not running\"" >&2
		exit 1
	fi
	mapfile -t guest <"$root/guest.env"
	status=0
	(cd / && setsid --wait env -i "${guest[@]}" bash -c "printf 'Welcome!\n{\"jsonrpc\": no line end'; $(printf '%q ' "$@")") || status=$?
	[ "$tool" = limactl ] || [ "$status" = 0 ] || status=1
	exit "$status"
	;;
*)
	echo "unknown command \"$verb\" for \"$tool\"" >&2
	exit 1
	;;
esac
