#!/bin/sh
# Names everything that the cluster suite needs and this machine lacks. The argument, if any, is kube-vip's binary.
status=0
lack() {
	echo "e2e-cluster needs $1" >&2
	status=1
}
need() {
	source=$1
	shift
	for program; do
		command -v "$program" >/dev/null || lack "$program on PATH ($source)"
	done
}

[ "$(uname -s)" = Linux ] || lack Linux
[ "$(id -u)" = 0 ] || lack root
need "the Go toolchain" go
need "Debian: containerd" containerd containerd-shim-runc-v2 ctr
for package in runc buildah iptables conntrack mount; do
	need "Debian: $package" "$package"
done
need "Debian: iproute2" ip
need "Debian: nftables" nft
need "Debian: util-linux" nsenter unshare
need "Debian: libc-bin" ldd
need "conda-forge: kubernetes-server=1.34" kube-apiserver kube-controller-manager kube-scheduler
need "conda-forge: kubernetes-node=1.34" kubelet kube-proxy
need "conda-forge: kubernetes-client=1.34" kubectl
need "go install sigs.k8s.io/cri-tools/cmd/crictl@v1.37.0" crictl
for plugin in ptp host-local loopback; do
	[ -x "${CNI_PATH:-/usr/lib/cni}/$plugin" ] ||
		lack "the CNI plugin $plugin in CNI_PATH or /usr/lib/cni (Debian: containernetworking-plugins)"
done
[ -f /etc/ssl/certs/ca-certificates.crt ] || lack "/etc/ssl/certs/ca-certificates.crt (Debian: ca-certificates)"
[ $# = 0 ] || { [ -f "$1" ] && [ -x "$1" ]; } || lack "a program at KUBE_VIP_BIN, and $1 is none"
exit $status
