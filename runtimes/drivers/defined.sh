#!/bin/sh
# The driver of a language that an operator has added. The call brings "main", a script with the command that runs the program.
# shellcheck disable=SC2154 # plan sets compile.

# What a compiler prints is shown only if it fails, since it would pass for the program's own output.
build() {
	chmod +x main || return
	messages=$(sh -c "$compile" 2>&1) && return
	status=$?
	printf '%s\n' "$messages"
	return $status
}

# shellcheck source=/dev/null
. /ctrbox/bin/drivers/compiled.sh
