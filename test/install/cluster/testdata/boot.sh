#!/bin/sh
# Puts a new node, of which this is PID 1, into its cgroups and namespaces.
# Arguments: its name, its address, and its cgroup in each hierarchy.
set -eu
name=$1 address=$2
shift 2
for cgroup; do
	echo $$ >"$cgroup/cgroup.procs"
done
exec nsenter --net="/run/netns/$name" unshare --uts --ipc --cgroup sh "$(dirname "$0")/init.sh" "$name" "$address"
