#!/bin/sh
# The .deb's prerm. Sessions and images stay: `ctrbox reset` removes those.
set -eu
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
	systemctl stop ctrbox.service
fi
