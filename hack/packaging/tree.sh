#!/bin/sh
# Lays ctrbox out in a new folder, as it is under a prefix. Run it from the checkout, after `make`. It also runs on a Mac.
# Usage: tree.sh linux PROGRAMS TREE
#        tree.sh darwin PROGRAMS TREE FOLDER/linux-ARCH
set -eu
umask 022
system=$1 programs=$2 tree=$3

# put MODE FOLDER FILE...
put() {
	mode=$1 folder=$tree/$2
	shift 2
	mkdir -p "$folder"
	install -m "$mode" "$@" "$folder"
}

put 755 bin "$programs/ctrbox"
helpers=libexec/ctrbox
if [ "$system" = darwin ]; then
	programs=$4 helpers=$helpers/${4##*/}
	put 755 "$helpers" "$programs/ctrbox"
else
	put 644 lib/systemd/system hack/packaging/ctrbox.service
fi
put 755 "$helpers" "$programs/ctrbox-agent" "$programs/containerd" "$programs/containerd-shim-runc-v2"
put 755 share/ctrbox hack/install.sh hack/as-root.sh
hack/packaging/docs.sh "$tree/share/doc/ctrbox"

completion() {
	mkdir -p "$tree/share/$2"
	bin/ctrbox completion "$1" >"$tree/share/$2/$3"
}
completion bash bash-completion/completions ctrbox
completion zsh zsh/site-functions _ctrbox
completion fish fish/vendor_completions.d ctrbox.fish
