#!/bin/sh
# The .deb's postinst. Only a first install enables the unit, so one that the operator has disabled stays so.
set -eu
[ "$1" = configure ] || exit 0
getent group ctrbox >/dev/null || groupadd --system ctrbox
command -v systemctl >/dev/null || exit 0
[ -n "${2-}" ] || systemctl --quiet enable ctrbox.service || true
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
start=try-restart
if systemctl --quiet is-enabled ctrbox.service; then
	start=restart
fi
systemctl $start ctrbox.service || echo "ctrbox did not start; see \`journalctl -u ctrbox\`" >&2
