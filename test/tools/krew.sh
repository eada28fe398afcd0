#!/bin/sh
# krew.sh FOLDER VERSION URL writes a krew manifest and its archives to FOLDER/krew, from the archives in FOLDER.
# These hold the binary alone, because krew unpacks no links.
set -eu
cd "$1"
version=$2 url=${3%/}
sha256() { if command -v sha256sum >/dev/null; then sha256sum "$1"; else shasum -a 256 "$1"; fi; }

mkdir krew
cat >krew/vip.yaml <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: vip
spec:
  version: v${version#v}
  shortDescription: See and steer where kube-vip's VIPs are
  platforms:
END
for archive in *.tar.gz; do
	platform=${archive#"kube-vip-balancer_${version}_"}
	platform=${platform%.tar.gz}
	name=kubectl-vip_${version}_$platform.tar.gz
	tar -C krew -xzf "$archive" kube-vip-balancer
	tar -C krew -czf "krew/$name" kube-vip-balancer
	rm krew/kube-vip-balancer
	cat >>krew/vip.yaml <<END
    - selector:
        matchLabels: {os: ${platform%_*}, arch: ${platform#*_}}
      uri: ${url:+$url/}$name
      sha256: "$(sha256 "krew/$name" | cut -d ' ' -f 1)"
      bin: kube-vip-balancer
END
done
