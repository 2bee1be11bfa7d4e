#!/bin/sh
# Builds this architecture's images, and pushes each to where the setting images.prebuilt finds it. skopeo compresses the layers on the way.
# Usage: publish-images.sh REGISTRY/FOLDER [NAME]..., from the checkout, after `make ready` and `skopeo login`
set -eu
destination=$1
shift
[ $# -gt 0 ] || set -- python typescript javascript go rust bash multi
scratch=$(mktemp -d /var/tmp/ctrbox-publish-XXXXXX)
trap 'rm -rf "$scratch"' EXIT

hack/as-root.sh bin/ctrbox images build "$@"
for name; do
	hack/as-root.sh bin/ctrbox images export "$name" --output - >"$scratch/image.tar"
	hash=$(tar -xOf "$scratch/image.tar" index.json | grep -o "localhost/ctrbox/$name:[0-9a-f]*" | cut -d: -f2)
	skopeo copy --quiet "oci-archive:$scratch/image.tar" "docker://$destination/$name:$hash"
	echo "published $destination/$name:$hash"
done
