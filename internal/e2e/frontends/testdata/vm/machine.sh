#!/bin/bash
# The machine behind tool.sh that is this host, with the variables in guest.env and a login profile that prints.
# Usage: machine.sh start | run COMMAND
set -eu
[ "$1" = run ] || exit 0
mapfile -t guest <"$(dirname "$0")/guest.env"
cd /
exec setsid --wait env -i "${guest[@]}" bash -c "printf 'Welcome!\n{\"jsonrpc\": no line end'; $2"
