# shellcheck shell=sh
# The driver of a compiled language. Its own script defines "build", and then reads this file.
#
# A request is one newline. The call is in call.sh, which sets the command, exports the call's
# variables, and defines "only_declarations", a test, and "plan", which sets the build's variables.
# "build" starts in the call folder and leaves the program there as "main". It runs in a subshell,
# so no variable of ours replaces one of the user's. It may set "note" to a sentence for the caller.

# reusing VARIANT COMMAND… runs a command that makes the program from the source alone. A session keeps its latest programs, and skips that.
# shellcheck disable=SC2154 # plan sets digest, which is empty for a one-shot.
reusing() {
	kept=/ctrbox/call/programs/$digest-$1
	shift
	if [ -n "$digest" ] && [ -e "$kept" ]; then
		cp -f "$kept" /ctrbox/call/main
		return
	fi
	"$@" || return
	[ -n "$digest" ] || return 0
	# shellcheck disable=SC2012 # The names are digests.
	(mkdir -p "${kept%/*}" && cd "${kept%/*}" && ls -t | tail -n +4 | xargs rm -f && cp ../main new && mv new "$kept") 2>/dev/null || rm -f "${kept%/*}/new"
}

trap '' INT
printf 'ready\0' >&4
read -r _ <&3 || exit 0
exec 3<&-
trap - INT

# shellcheck source=/dev/null
. /ctrbox/call/call.sh

(
	cd /ctrbox/call || exit
	plan
	note=
	build </dev/null >&2 4>&-
	status=$?
	[ -z "$note" ] || printf 'note %s\0' "$note" >&4
	# A compiler that a signal ended, as for want of memory, has found no fault in the source.
	[ $status -le 128 ] || exit $status
	if [ $status -ne 0 ]; then
		printf 'compile-failed\0' >&4
		exit 1
	fi
) || exit
printf 'compiled\0' >&4

if only_declarations; then
	printf 'note %s\0' 'The source compiled, but it has only declarations, so nothing ran. Add statements, a main function or a test.' >&4
	exit 0
fi
cd /workspace || exit
exec "$@" 4>&-
