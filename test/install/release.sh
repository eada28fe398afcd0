#!/bin/sh
# Runs "make dist" and "make install" in a fresh clone of HEAD, removes the clone, and places a VIP with what they made.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
version=0.0.0-release

repository=$PWD
git clone --quiet "file://$repository" "$scratch/clone"
make -C "$scratch/clone" dist install VERSION=$version PREFIX="$scratch/prefix" DIST_PLATFORMS="$(go env GOOS)/$(go env GOARCH)"
mv "$scratch/clone/dist" "$scratch/dist"
rm -rf "$scratch/clone"

cd "$scratch/dist"
if command -v sha256sum >/dev/null; then sha256sum -c checksums.txt; else shasum -a 256 -c checksums.txt; fi
tar -xzf ./*.tar.gz
cd /

# expect TEXT COMMAND... fails unless the command succeeds and prints the text.
expect() {
	want=$1
	shift
	output=$("$@")
	case $output in
	*"$want"*) echo "ok: $*" ;;
	*) printf '%s does not print "%s":\n%s\n' "$*" "$want" "$output" >&2 && return 1 ;;
	esac
}
for folder in "$scratch/dist" "$scratch/prefix/bin"; do
	expect $version "$folder/kube-vip-balancer" --version
	expect $version "$folder/kubectl-vip" --version
	expect --cert-dir "$folder/kube-vip-balancer" webhook --help
	KUBE_VIP_BALANCER_BIN="$folder/kube-vip-balancer" go run -C "$repository" ./test/demo
done
