#!/bin/sh
# Packs the Helm chart, with a release's version and image. It needs no Helm.
# Usage: chart.sh ARCHIVE VERSION [IMAGE_REPOSITORY]
set -eu
here=$(dirname "$0")
# shellcheck source=reproducible.sh
. "$here/reproducible.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$here/../kubernetes/chart" "$scratch/ctrbox"
sed -i -e '/^#/d' -e "s/ 0\.0\.0$/ $2/" "$scratch/ctrbox/Chart.yaml"
sed -i -e '/# .make dist. sets/d' -e "s|^  repository: .*|  repository: \"${3-}\"|" "$scratch/ctrbox/values.yaml"
pack -C "$scratch" -z -f "$1" ctrbox
