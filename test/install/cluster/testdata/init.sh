#!/bin/sh
# PID 1 of a node. NODE_STATE and NODE_LOGS are its folders, and NODE_IMAGES holds the images to import.
set -eu
name=$1 address=$2
echo "$name" >/proc/sys/kernel/hostname

# Mounted again, /sys shows the node's own interfaces, and its own cgroup as the root.
hierarchies=$(grep -E '^[^ ]+ /sys/fs/cgroup[^ ]* cgroup2? ' /proc/mounts)
mount -n -t sysfs sysfs /sys
mount -n -t tmpfs tmpfs /sys/fs/cgroup
echo "$hierarchies" | while read -r _ folder type options _; do
	mkdir -p "$folder"
	mount -n -t "$type" -o "$options" "$type" "$folder"
done

# Version 2 passes controllers down only from a cgroup that has no processes.
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
	mkdir -p /sys/fs/cgroup/init
	echo 1 >/sys/fs/cgroup/init/cgroup.procs
	sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

mount -n -t tmpfs tmpfs /run
mkdir -p "$NODE_STATE/lib/static-pods"
mount -n --bind "$NODE_STATE/lib" /var/lib
mount -n --bind "$NODE_LOGS" /var/log

# The kubelet insists on these, and they belong to the whole machine. It gets plain files that read as it wants.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp /run/sysctl.XXXXXX)
	echo "${setting#*=}" >"$file"
	mount -n --bind "$file" "/proc/sys/${setting%=*}"
done
mount -n --make-rshared /
# This one belongs to the node's network namespace.
echo 1 >/proc/sys/net/ipv4/ip_forward

containerd --config "$NODE_STATE/containerd.toml" >>/var/log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do
	kill -0 $!
	sleep 0.1
done
for image in "$NODE_IMAGES"/*.tar; do
	ctr --namespace k8s.io images import "$image"
done

kubelet --config "$(dirname "$0")/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$address" >>/var/log/kubelet.log 2>&1 &
# The conntrack table's size belongs to the whole machine too. A test may end kube-proxy, and choose its next mode.
while :; do
	mode=$(cat /var/lib/proxy-mode 2>/dev/null || echo iptables)
	kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.244.0.0/16 --oom-score-adj 0 --conntrack-max-per-core 0 \
		--proxy-mode "$mode" >>/var/log/kube-proxy.log 2>&1 &
	echo $! >/run/kube-proxy.pid
	wait $! || sleep 1
done
