#!/bin/sh
# Installs the pinned official MCP SDKs under .tools, for the tests. It does nothing once they are there.
set -eu
cd "$(dirname "$0")/.."
pins=internal/e2e/frontends/testdata/sdk

folder=$PWD/.tools/sdk-node
if ! cmp -s "$pins/package.json" "$folder/installed"; then
	mkdir -p "$folder"
	cp "$pins/package.json" "$folder"
	npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel=error
	cp "$pins/package.json" "$folder/installed"
fi
# The client imports packages, so it must lie beside them.
cmp -s "$pins/client.mjs" "$folder/client.mjs" || cp "$pins/client.mjs" "$folder"

folder=$PWD/.tools/sdk-python
if ! cmp -s "$pins/requirements.txt" "$folder/installed"; then
	python3 -m venv "$folder"
	"$folder/bin/pip" install --quiet --requirement "$pins/requirements.txt"
	cp "$pins/requirements.txt" "$folder/installed"
fi
