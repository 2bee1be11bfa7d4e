# shellcheck shell=bash
# What one-shots and sessions share. Users' code may redefine any command, so builtins are called through "builtin".

__ctrbox_file=/ctrbox/call/main.sh

# Reads a request, or the rest of one, from a descriptor. It fails when the agent has gone.
__ctrbox_read() {
	builtin local __ctrbox_field
	__ctrbox_args=() __ctrbox_env=() __ctrbox_limit_env=() __ctrbox_finds_itself=
	while builtin mapfile -t -d '' -n 1 -u "$1" __ctrbox_field && ((${#__ctrbox_field[@]})); do
		case ${__ctrbox_field[0]} in
		'') builtin return 0 ;;
		arg=*) __ctrbox_args+=("${__ctrbox_field[0]#*=}") ;;
		env=*) __ctrbox_env+=("${__ctrbox_field[0]#*=}") ;;
		limit_env=*) __ctrbox_limit_env+=("${__ctrbox_field[0]#*=}") ;;
		finds_itself=true) __ctrbox_finds_itself=yes ;;
		esac
	done
	builtin return 1
}

# Parses a source in this shell, and runs none of it.
__ctrbox_parses() {
	builtin local -
	builtin eval $'\\builtin set -n\n'"$1"
}

# Says whether the call's source parses, with this shell's options.
__ctrbox_source_parses() {
	builtin local __ctrbox_source
	builtin mapfile -d '' __ctrbox_source <"$__ctrbox_file"
	# A syntax error in a substitution would end this shell, so a subshell parses such a source.
	if [[ ${__ctrbox_source[0]-} == *[\$\<\>]\([!\(]* ]]; then
		(__ctrbox_parses "${__ctrbox_source[0]}")
	else
		__ctrbox_parses "${__ctrbox_source[0]-}"
	fi 2>/dev/null
}

# Checks the syntax of a file or of stdin in a second bash, which prints the usual message. extglob is on, as the script may turn it on.
__ctrbox_check() {
	BASH_ENV='' "$BASH" -O extglob -n "$@"
}
