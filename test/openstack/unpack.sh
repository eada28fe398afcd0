#!/bin/sh
# Usage: unpack.sh FOLDER
# Unpacks Debian 12's Keystone, Nova, Magnum and uWSGI into FOLDER, with each dependency that this machine lacks.
# Nothing is installed: that would need root, start services and upgrade systemd.
set -eu

if ! grep -qs '^VERSION_CODENAME=bookworm$' /etc/os-release; then
	echo "The OpenStack tests are written for the packages of Debian 12. Run them there, or in a container of it." >&2
	exit 1
fi

partial="$1.partial.$$"
trap 'rm -rf "$partial"' EXIT
mkdir -p "$partial/archives/partial" "$partial/root"

echo "Downloading Keystone, Nova and Magnum into $1. Later runs reuse them."
apt-get install --download-only --no-install-recommends --yes --quiet=2 \
	-o Debug::NoLocking=true -o Dir::Cache::archives="$partial/archives" \
	python3-keystone python3-nova python3-placement python3-magnum nova-common magnum-common \
	uwsgi-core uwsgi-plugin-python3 \
	python3-oslotest python3-wsgi-intercept python3-fixtures python3-testtools python3-testscenarios \
	python3-testresources python3-ddt python3-requests-mock
for archive in "$partial"/archives/*.deb; do
	dpkg -x "$archive" "$partial/root"
done
mv "$partial/root" "$1"
