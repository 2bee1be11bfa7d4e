#!/bin/sh
# Packs the Helm chart, with a release's version and image. It needs no Helm.
# Usage: chart.sh ARCHIVE VERSION [IMAGE_REPOSITORY]
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$(dirname "$0")/../kubernetes/chart" "$scratch/ctrbox"
sed -i -e '/^#/d' -e "s/ 0\.0\.0$/ $2/" "$scratch/ctrbox/Chart.yaml"
sed -i -e '/# .make dist. sets/d' -e "s|^  repository: .*|  repository: \"${3-}\"|" "$scratch/ctrbox/values.yaml"
tar -c -C "$scratch" --sort=name --mtime="@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}" \
	--owner=0 --group=0 --numeric-owner -z -f "$1" ctrbox
