#!/bin/bash
# Stands in for colima and limactl, by the name under which it is called.
#
# As they do, it lists a JSON object a line, quotes a command's words for a login shell, and passes on
# neither variables nor signals. colima turns every failure into exit code 1, and keeps its machines in the folder that version 0.10 would.
# The folder above this file's has the script "machine", a file for each of Lima's machines, and a log of calls.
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
		--mount=*) echo 'level=fatal msg="this overlaps the default mount of the home"' >&2 && exit 1 ;;
		-*) ;;
		*) name=$word ;;
		esac
	done
fi
machines=$root/machines
if [ "$tool" = colima ]; then
	machines=~/.colima
	if [ -d "${COLIMA_HOME-}" ]; then
		machines=$COLIMA_HOME
	elif [ ! -d "$machines" ] && [ -n "${XDG_CONFIG_HOME-}" ]; then
		machines=$XDG_CONFIG_HOME/colima
	fi
fi
mkdir -p "$machines"
machine=$machines/$tool-$name

case $tool:$verb in
*:list)
	for machine in "$machines/$tool"-*; do
		[ -e "$machine" ] || { echo 'level=warning msg="No instance found."' >&2 && continue; }
		printf '{"name":"%s","status":"%s","arch":"%s","cpus":2,"memory":2147483648}\n' \
			"${machine#"$machines/$tool"-}" "$(cat "$machine")" "$(uname -m)"
	done
	;;
*:start)
	"$root/machine" start
	echo Running >"$machine"
	;;
colima:ssh | limactl:shell)
	if ! grep -qs Running "$machine"; then
		echo "level=fatal msg=\"$name not running\"" >&2
		exit 1
	fi
	status=0
	"$root/machine" run "$(printf '%q ' "$@")" || status=$?
	[ "$tool" = limactl ] || [ "$status" = 0 ] || status=1
	exit "$status"
	;;
*)
	echo "unknown command \"$verb\" for \"$tool\"" >&2
	exit 1
	;;
esac
