#!/bin/sh
# The .deb's postrm.
set -eu
if [ "$1" = purge ]; then
	rm -rf /etc/ctrbox
	rm -f /etc/systemd/system/multi-user.target.wants/ctrbox.service
	groupdel ctrbox 2>/dev/null || true
fi
[ ! -d /run/systemd/system ] || systemctl daemon-reload
