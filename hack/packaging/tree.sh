#!/bin/sh
# Lays ctrbox out in a new folder, as it is under a prefix. Run it from the checkout, after `make`.
# Usage: tree.sh linux PROGRAMS TREE
#        tree.sh darwin PROGRAMS TREE LINUX_ARM64_PROGRAMS
set -eu
umask 022
system=$1 programs=$2 tree=$3

install -D -t "$tree/bin" "$programs/ctrbox"
helpers=$tree/libexec/ctrbox
if [ "$system" = darwin ]; then
	programs=$4 helpers=$helpers/linux-arm64
	install -D -t "$helpers" "$programs/ctrbox"
else
	install -D -m 644 -t "$tree/lib/systemd/system" hack/packaging/ctrbox.service
fi
install -D -t "$helpers" "$programs/ctrbox-agent" "$programs/containerd" "$programs/containerd-shim-runc-v2"
install -D -t "$tree/share/ctrbox" hack/install.sh
hack/packaging/docs.sh "$tree/share/doc/ctrbox"

completion() {
	mkdir -p "$tree/share/$2"
	bin/ctrbox completion "$1" >"$tree/share/$2/$3"
}
completion bash bash-completion/completions ctrbox
completion zsh zsh/site-functions _ctrbox
completion fish fish/vendor_completions.d ctrbox.fish
