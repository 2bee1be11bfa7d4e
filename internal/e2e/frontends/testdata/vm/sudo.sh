#!/bin/bash
# Stands in for the machine's sudo, and moves its /opt/ctrbox into the test's folder.
set -eu
[ "$1" = -n ] || { echo "sudo: a terminal is required" >&2 && exit 1; }
shift
exec "${@/#\/opt\/ctrbox/$GUEST_FOLDER}"
