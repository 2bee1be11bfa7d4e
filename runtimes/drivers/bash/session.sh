# shellcheck shell=bash
# A session's shell. Each call is sourced at its top level.

# shellcheck source-path=SCRIPTDIR source=call.sh
source "${BASH_SOURCE[0]%/*}/call.sh"
BASH_ARGV0=$__ctrbox_file

# Keep the requests, the events and the standard streams on high descriptors, which scripts do not use.
exec 250<&3 251>&4 252<&0 253>&1 254>&2 3<&- 4>&-

__ctrbox_send() {
	builtin printf '%s\0' "$@" >&251
}

__ctrbox_enter_folder() {
	[[ . -ef ${PWD-} ]] && builtin return
	# The folder may have been made anew, or moved.
	{ [[ ${PWD-} == /* ]] && builtin cd -- "$PWD"; } 2>/dev/null && builtin return
	{ builtin cd -P . && [[ -d $PWD ]]; } 2>/dev/null && builtin return
	builtin cd /workspace 2>/dev/null || builtin return
	__ctrbox_send 'note The working directory was deleted, so this call ran in /workspace.'
}

# After "exec > >(tee log)", an interrupt may kill the tee, and the next write would then end this shell.
# The write end of a pipe counts as readable only once it has no reader.
__ctrbox_restore_broken_outputs() {
	builtin local __ctrbox_fd
	for __ctrbox_fd in 1 2; do
		if [[ -p /dev/fd/$__ctrbox_fd ]] && builtin read -r -t 0 -u "$__ctrbox_fd"; then
			builtin eval "command exec $__ctrbox_fd>&$((252 + __ctrbox_fd))"
			__ctrbox_send "note The process that the shell's output was redirected to has ended, so the redirection was undone."
		fi
	done
}

# Sets the call's variables, and keeps the commands that put the old ones back.
__ctrbox_set_env() {
	builtin local __ctrbox_pair __ctrbox_name
	__ctrbox_undo=
	# Those that have changed with the session's limits are set once, and stay.
	if [[ ${__ctrbox_limit_env[*]@Q} != "${__ctrbox_limits_seen-}" ]] && ((${#__ctrbox_limit_env[@]})); then
		__ctrbox_limits_seen=${__ctrbox_limit_env[*]@Q}
		builtin export "${__ctrbox_limit_env[@]}"
	fi
	for __ctrbox_pair in "${__ctrbox_env[@]}"; do
		__ctrbox_name=${__ctrbox_pair%%=*}
		if [[ $__ctrbox_name != [[:alpha:]_]* || $__ctrbox_name == *[![:alnum:]_]* ]]; then
			__ctrbox_send "note Bash cannot have a variable named $__ctrbox_name, so it was not set."
			builtin continue
		fi
		if [[ ! -v $__ctrbox_name ]]; then
			__ctrbox_undo="\\builtin unset -v $__ctrbox_name;$__ctrbox_undo"
		elif [[ ${!__ctrbox_name@a} == *x* ]]; then
			__ctrbox_undo="\\builtin export $__ctrbox_name=${!__ctrbox_name@Q};$__ctrbox_undo"
		else
			__ctrbox_undo="\\builtin export -n $__ctrbox_name=${!__ctrbox_name@Q};$__ctrbox_undo"
		fi
		builtin export "${__ctrbox_pair?}"
	done
}

# The traps are strings rather than functions, because their "return" must leave the code that they interrupt.
# The user's code is running whenever its file is in BASH_SOURCE.
# shellcheck disable=SC2016
{
	__ctrbox_in_call='[[ ${BASH_SOURCE[*]} == *"$__ctrbox_file"* ]]'
	# Options that end the shell or trace it last for one call, and must be off before the driver goes on.
	__ctrbox_reset_options='\builtin set +euxvET; \builtin trap - ERR'
	__ctrbox_on_return="{ $__ctrbox_in_call || { $__ctrbox_reset_options; }; } 2>/dev/null"
	# Bash has no exceptions, so an interrupt sets a DEBUG trap that returns from each function in turn.
	# The INT trap must not return directly: bash would then consider itself inside that trap for good.
	__ctrbox_unwind="if $__ctrbox_in_call; then \\builtin return 130; fi"
	# Listing the jobs keeps bash from printing "Killed" for the foreground command, which the agent has ended.
	__ctrbox_on_interrupt="if $__ctrbox_in_call; then { $__ctrbox_reset_options; \\builtin jobs; } >/dev/null 2>&1
		__ctrbox_interrupted=130
		\\builtin trap -- \"\$__ctrbox_unwind\" DEBUG; fi"
}

# Checks the source's syntax, since an error could end this shell, and prints the first error.
# What follows an "exit" at the start of a line may be data.
__ctrbox_compiles() {
	__ctrbox_source_parses && builtin return
	command sed '/^exit\b/q' "$__ctrbox_file" 2>/dev/null | __ctrbox_check 2>/dev/null || __ctrbox_check "$__ctrbox_file"
}

# Reads requests until one compiles, and sets the shell up for it.
__ctrbox_next_call() {
	while __ctrbox_read 250; do
		__ctrbox_restore_broken_outputs
		__ctrbox_enter_folder
		if __ctrbox_compiles; then
			command exec 0<&252
			# A package layer may have brought a command that hides a remembered one.
			builtin hash -r 2>/dev/null
			__ctrbox_set_env
			__ctrbox_interrupted=
			builtin return 0
		fi
		__ctrbox_send compile-failed 'done 2'
	done
	builtin exit 0
}

__ctrbox_interrupted='' __ctrbox_started=''

# A call ends in the inner loop's condition, which a stray "break" or "continue" also reaches.
# shellcheck disable=SC2064 # The variables hold the traps' text.
while builtin true; do
	while
		{
			__ctrbox_status=${__ctrbox_interrupted:-$?}
			builtin trap - DEBUG RETURN ERR
			builtin set +euxvET
		} >/dev/null 2>&1
		builtin trap -- "$__ctrbox_on_interrupt" INT
		# shellcheck disable=SC2173 # It never runs. It keeps bash from announcing the background jobs that an interrupt kills.
		builtin trap : KILL
		if [[ -n $__ctrbox_started ]]; then
			builtin eval "$__ctrbox_undo"
			__ctrbox_send "done $__ctrbox_status"
		fi
		__ctrbox_next_call
	do
		__ctrbox_started=yes
		((${#__ctrbox_args[@]} == 0)) || builtin set -- "${__ctrbox_args[@]}"
		builtin trap -- "$__ctrbox_on_return" RETURN
		# Outside any function, so that "declare" is global.
		# shellcheck source=/dev/null
		builtin source "$__ctrbox_file" 250<&- 251>&- 252<&- 253>&- 254>&-
	done
done
