#!/bin/sh
# Usage: serve.sh keystone|nova|magnum FOLDER
# Runs one service from the packages in OPENSTACK_ROOT, with its files in FOLDER. KEYSTONE_ADDRESS, NOVA_ADDRESS and
# MAGNUM_ADDRESS say where each listens. Magnum needs Keystone to be up.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
libraries=$(echo "$OPENSTACK_ROOT"/usr/lib/*-linux-gnu)
export LD_LIBRARY_PATH="$libraries:$libraries/blas:$libraries/lapack:$OPENSTACK_ROOT/lib/${libraries##*/}"
export PYTHONPATH="$here:$OPENSTACK_ROOT/usr/lib/python3/dist-packages"
export PYTHONPYCACHEPREFIX="$OPENSTACK_ROOT/pycache"
export PATH=/usr/bin:/bin HOME="$2"
cd "$2"

uwsgi() {
	exec "$OPENSTACK_ROOT/usr/bin/uwsgi-core" --plugin "$OPENSTACK_ROOT/usr/lib/uwsgi/plugins/python311_plugin.so" \
		--need-app --single-interpreter --enable-threads --die-on-term --buffer-size 65535 \
		--add-header 'Connection: close' --http-socket "$1" --module "$2"
}

case $1 in
keystone) uwsgi "$KEYSTONE_ADDRESS" serve_keystone ;;
nova) uwsgi "$NOVA_ADDRESS" serve_nova ;;
magnum) exec python3 -m serve_magnum ;;
esac
