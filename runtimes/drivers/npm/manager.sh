#!/bin/sh
# "manager.sh COMMAND ARGUMENT..." runs a package manager in a session that has a project.
# session.js answers a request to install that project, which needs no registry. It exits with 75 if the request is any other.
command=$1
shift

# The TypeScript driver needs the image's own Bun.
case ${2-} in
"${0%/npm/*}"/js/*) PATH=${PATH#*:} exec "${command##*/}" "$@" ;;
esac

installs=
case ${command##*/}:${1--} in
yarn*:-*) installs=maybe ;;
esac
for word; do
	case $word in
	install | i | ci | clean-install) installs=maybe ;;
	esac
done
if [ -n "$installs" ]; then
	node "${0%/*}/session.js" install "${command##*/}" "$@"
	status=$?
	[ "$status" = 75 ] || exit "$status"
fi
exec "$command" "$@"
