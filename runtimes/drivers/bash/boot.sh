# shellcheck shell=bash
# The Bash driver. It is the BASH_ENV of "bash /ctrbox/call/main.sh", which bash reads before it
# opens the script. So it waits here for a request, and then a one-shot simply goes on as that script.

unset BASH_ENV

# shellcheck source-path=SCRIPTDIR source=call.sh
source "${BASH_SOURCE[0]%/*}/call.sh"

printf 'ready\0' >&4
IFS= read -r -d '' -u 3 __ctrbox_first_field || exit
cd /workspace || exit
unset OLDPWD

# A session cannot stay in this file: after a fatal error bash would leave it, and run the script a second time.
if [[ $__ctrbox_first_field == session=true ]]; then
	exec "$BASH" "${BASH_SOURCE[0]%/*}/session.sh"
fi

__ctrbox_read 3 || exit
SECONDS=0
((${#__ctrbox_env[@]} == 0)) || export "${__ctrbox_env[@]}"
set -- "${__ctrbox_args[@]}"

# A script that looks for files beside itself runs from a copy in the workspace, which ends with the call.
if [[ -n $__ctrbox_finds_itself ]]; then
	__ctrbox_copy=/workspace/main.sh
	while [[ -e $__ctrbox_copy ]]; do __ctrbox_copy=${__ctrbox_copy%.sh}_.sh; done
	cp "$__ctrbox_file" "$__ctrbox_copy" && __ctrbox_file=$__ctrbox_copy
fi

# Bash runs a script up to its first syntax error, and may exit before it. So such a script runs in a child, and this shell checks how it ended.
if [[ -n $__ctrbox_finds_itself ]] || ! __ctrbox_source_parses; then
	# This shell's own stderr is discarded, or it would report the child's crash under the driver's file name.
	{ "$BASH" "$__ctrbox_file" "$@" 2>&3 3>&- 4>&-; } 3>&2 2>/dev/null
	__ctrbox_status=$?
	if ((__ctrbox_status == 2)) && [[ -e $__ctrbox_file ]] && ! __ctrbox_check "$__ctrbox_file" 2>/dev/null; then
		printf '%s\0' compile-failed 'note Bash runs a script up to its syntax error, so any commands before that have run.' >&4
	fi
	exit "$__ctrbox_status"
fi

unset -v "${!__ctrbox_@}"
unset -f __ctrbox_read __ctrbox_parses __ctrbox_source_parses __ctrbox_check
exec 3<&- 4>&-
