#!/bin/sh
# Writes ctrbox as an OCI image archive, with no container engine and no root. `make dist` builds the programs and runs this.
# Debian's packages are only unpacked, so no program of another architecture has to run.
# Usage: image.sh ARCHIVE VERSION BUILD_FOLDER ARCH...
set -eu
umask 022
archive=$1 version=$2 build=$3
shift 3
here=$(dirname "$0")
packages="base-files base-passwd ca-certificates dash bash coreutils grep sed tar util-linux mount tini runc e2fsprogs libseccomp2"
# shellcheck source=reproducible.sh
. "$here/reproducible.sh"

scratch=$(mktemp -d /var/tmp/ctrbox-image-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/layout/blobs/sha256"

pack_folder() { pack -C "$1" --transform 's,^\./,,S' .; }
digest() { sha256sum | cut -d' ' -f1; }

# blob TYPE stores its input, and prints the members of its descriptor.
blob() {
	cat >"$scratch/blob-$1"
	sum=$(digest <"$scratch/blob-$1")
	printf '"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %s' "$1" "$sum" "$(wc -c <"$scratch/blob-$1")"
	mv "$scratch/blob-$1" "$scratch/layout/blobs/sha256/$sum"
}

# debian ARCH ROOT also does what the packages' own scripts would.
debian() {
	# shellcheck disable=SC2086 # The list is split into words.
	"$here/../debian.sh" fetch trixie "$1" "$scratch/debs-$1" $packages
	mkdir -p "$2/var/lib/dpkg"
	for package in "$scratch/debs-$1"/*.deb; do
		dpkg -x "$package" "$2"
		# Scanners for vulnerabilities read this list.
		printf '%s\nStatus: install ok unpacked\n\n' "$(dpkg -f "$package")" >>"$2/var/lib/dpkg/status"
	done
	cp "$2/usr/share/base-passwd/passwd.master" "$2/etc/passwd"
	cp "$2/usr/share/base-passwd/group.master" "$2/etc/group"
	cat "$2"/usr/share/ca-certificates/mozilla/*.crt >"$2/etc/ssl/certs/ca-certificates.crt"
	rm -rf "$2/usr/share/locale" "$2/usr/share/man" "$2/usr/share/info"
	ln -sfn /run "$2/var/run"
	chmod 1777 "$2/tmp" "$2/var/tmp"
}

manifests=
for arch; do
	root=$scratch/$arch
	debian "$arch" "$root"
	"$here/tree.sh" linux "$build/linux-$arch" "$scratch/own-$arch"
	cp -a "$scratch/own-$arch/bin" "$scratch/own-$arch/libexec" "$root/usr"
	cp -a "$scratch/own-$arch/share/doc" "$root/usr/share"
	install "$here/entrypoint.sh" "$root/usr/libexec/ctrbox"
	pack_folder "$root" >"$scratch/layer.tar"
	layer=$(gzip --no-name <"$scratch/layer.tar" | blob layer.v1.tar+gzip)
	config=$(blob config.v1+json <<-JSON
		{"architecture": "$arch", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest <"$scratch/layer.tar")"]}, "config": {
		"Entrypoint": ["/usr/libexec/ctrbox/entrypoint.sh"], "Labels": {"org.opencontainers.image.version": "$version"},
		"Env": ["PATH=/usr/sbin:/usr/bin", "CTRBOX_ADDRESS=private", "CTRBOX_SOCKET=/run/ctrbox/ctrbox.sock"]}}
	JSON
	)
	manifest=$(echo "{\"schemaVersion\": 2, \"mediaType\": \"application/vnd.oci.image.manifest.v1+json\", \"config\": {$config}, \"layers\": [{$layer}]}" |
		blob manifest.v1+json)
	manifests="$manifests${manifests:+, }{$manifest, \"platform\": {\"architecture\": \"$arch\", \"os\": \"linux\"}}"
done

index=$(echo "{\"schemaVersion\": 2, \"mediaType\": \"application/vnd.oci.image.index.v1+json\", \"manifests\": [$manifests]}" | blob index.v1+json)
echo "{\"schemaVersion\": 2, \"manifests\": [{$index, \"annotations\": {\"io.containerd.image.name\": \"localhost/ctrbox:$version\"}}]}" >"$scratch/layout/index.json"
echo '{"imageLayoutVersion": "1.0.0"}' >"$scratch/layout/oci-layout"
mkdir -p "$(dirname "$archive")"
pack_folder "$scratch/layout" >"$archive"
