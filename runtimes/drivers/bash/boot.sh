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
if ! __ctrbox_compiles; then
	printf 'compile-failed\0' >&4
	exit 2
fi

((${#__ctrbox_env[@]} == 0)) || export "${__ctrbox_env[@]}"
set -- "${__ctrbox_args[@]}"
unset -v "${!__ctrbox_@}"
unset -f __ctrbox_read __ctrbox_parses __ctrbox_compiles
exec 3<&- 4>&-
