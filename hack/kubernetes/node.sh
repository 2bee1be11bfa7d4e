#!/bin/sh
# Boots a Kubernetes node in a guest, which reaches nothing but the API server and a mock registry. The kubelet, kube-proxy and the CNI plugins rewrite
# the firewall and the kernel's settings, so they never run on this host.
# Usage: node.sh WORK API_PORT REGISTRY_PORT KUBELET_PORT HOST_PORT:NODE_PORT..., as root, from the checkout
# WORK/payload has the plane's tls.crt and kubeconfig, and a folder images.
set -eu
work=$1 api=$2 registry=$3 kubelet=$4
shift 4
tools=.tools/conda

hack/vm/disk.sh .tools/vm
cp --sparse=always .tools/vm/root.img "$work/root.img"

# Each pod needs an image that only waits.
(
	mkdir "$work/pause"
	cd "$work/pause"
	echo 'int pause(void); int main(void) { for (;;) pause(); }' | gcc -static -x c -o pause -
	tar -cf layer.tar pause
	printf '{"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["/pause"]}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
		"$(sha256sum <layer.tar | cut -d' ' -f1)" >config.json
	echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
	tar -cf ../pause.tar manifest.json config.json layer.tar
)
for image in "$work/pause.tar" .tools/build/image.oci.tar; do
	VM_NAMESPACE=k8s.io hack/vm/prepare.sh "$work/root.img" images "$image"
done

cp hack/kubernetes/guest.sh $tools/bin/kubelet $tools/bin/kube-proxy "$work/payload"
for plugin in bridge host-local loopback; do
	cp $tools/cni-plugins/lib/cni/$plugin "$work/payload"
done
tar -cf "$work/payload.tar" -C "$work/payload" .

network=user,model=virtio,restrict=on
for ports in "$api:$api" "80:$registry"; do
	network="$network,guestfwd=tcp:10.0.2.100:${ports%:*}-cmd:socat - TCP4:127.0.0.1:${ports#*:}"
done
for ports in "$kubelet:$kubelet" "$@"; do
	network="$network,hostfwd=tcp:127.0.0.1:${ports%:*}-:${ports#*:}"
done
# With a second emulated core, the kernel can crash while it patches its own code.
exec hack/vm/qemu.sh "$work" "net.ifnames=0 kubelet_port=$kubelet" -smp 1 -m 6144 -nic "$network"
