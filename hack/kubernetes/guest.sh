#!/bin/sh
# Runs in the guest of node.sh, as root, and makes it a node. Its name is localhost, which is where the API server reaches its kubelet.
set -eu
exec 2>&1
cd /opt/guest
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
ip route add default via 10.0.2.2
sed -i 's/127\.0\.0\.1/10.0.2.100/' kubeconfig
echo 1 >/proc/sys/net/ipv4/ip_forward
nft 'table ip pods { chain out { type nat hook postrouting priority srcnat; oifname eth0 masquerade; }; }'
touch /etc/hosts

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<'JSON'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
JSON
cat >/etc/containerd/config.toml <<'TOML'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni.bin_dir = "/opt/guest"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
TOML
systemctl restart containerd

cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
port: $(sed 's/.*kubelet_port=\([0-9]*\).*/\1/' /proc/cmdline)
cgroupDriver: systemd
resolvConf: ""
makeIPTablesUtilChains: false
authentication: {x509: {clientCAFile: /opt/guest/tls.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
YAML
./kube-proxy --kubeconfig kubeconfig --hostname-override localhost --proxy-mode nftables --masquerade-all --conntrack-max-per-core 0 &
exec ./kubelet --config kubelet.yaml --kubeconfig kubeconfig --hostname-override localhost --node-ip 10.0.2.15
