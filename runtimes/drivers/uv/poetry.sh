#!/bin/sh
# Stands in for Poetry in a session that has a Poetry project's dependencies, and not Poetry itself.
while [ "${1#-}" != "${1-}" ]; do shift; done
case ${1-} in
run)
	shift
	[ "${1-}" != -- ] || shift
	exec "$@"
	;;
install | sync)
	echo "sandbox_install has installed what poetry.lock says. Call it again for further extras or groups, or after a change."
	;;
*)
	echo 'Only "poetry run" and "poetry install" work here. For the rest, call sandbox_install with "packages": ["poetry"].' >&2
	exit 1
	;;
esac
