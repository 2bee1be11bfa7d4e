#!/bin/sh
# Prints, as NAME=VALUE, the registry that each of the image's package managers uses by default.
# It runs in a sandbox that has no network, and has never run a caller's code.

has() { command -v "$1" >/dev/null; }

if has uv; then
	uv pip compile --quiet --offline --no-header --emit-index-url --output-file /tmp/index.txt - </dev/null
	sed -n 's/^--index-url /python=/p' /tmp/index.txt
elif has pip; then
	COLUMNS=1000 pip download --help | sed -n 's/.*--index-url.*(default \(http[^)]*\)).*/python=\1/p'
fi
if has npm; then
	echo "npm=$(npm config get registry)"
fi
if has go; then
	echo "goproxy=$(go env GOPROXY)"
	echo "gosumdb=$(go env GOSUMDB)"
fi
# Cargo has no command that prints its index. It names the host when it fails to find it.
if has cargo; then
	CARGO_NET_RETRY=0 cargo search cargo 2>&1 | sed -n 's|.*resolve host: \([a-z0-9.-]*\).*|cargo=sparse+https://\1/|p'
fi
exit 0
