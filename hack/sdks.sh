#!/bin/sh
# Installs the pinned official SDKs of MCP and E2B, and SandboxFusion's client, under .tools, for the tests. It does nothing once they are there.
set -eu
cd "$(dirname "$0")/.."
pins=internal/e2e/testdata/sdk

# Two packages of tests may run this at once.
mkdir -p .tools
exec 9>.tools/sdks.lock
flock 9

hack/conda.sh node
folder=$PWD/.tools/sdk-node
if ! cmp -s "$pins/package.json" "$folder/installed"; then
	mkdir -p "$folder"
	cp "$pins/package.json" "$folder"
	PATH=$PWD/.tools/conda/bin:$PATH npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel=error
	cp "$pins/package.json" "$folder/installed"
fi
# The clients import packages, so they must lie beside them.
for client in "$pins"/*.mjs; do
	cmp -s "$client" "$folder/${client##*/}" || cp "$client" "$folder"
done

folder=$PWD/.tools/sdk-python
if ! cmp -s "$pins/requirements.txt" "$folder/installed"; then
	python3 -m venv "$folder"
	"$folder/bin/pip" install --quiet --requirement "$pins/requirements.txt"
	cp "$pins/requirements.txt" "$folder/installed"
fi
