# Debian's packages are unpacked into the user's cache folder. Delete this folder to get their updates.
OPENSTACK_ROOT := $(CACHE)/openstack-bookworm

.PHONY: test-openstack

test-openstack: control-plane build $(OPENSTACK_ROOT) ## Run the healer against real Keystone, Nova and Magnum; needs Debian 12
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" OPENSTACK_ROOT="$(OPENSTACK_ROOT)" \
		go test -count=1 -tags openstack -timeout 20m -v -run '^TestRealCloud$$' $(TEST_FLAGS) ./test/healer

$(OPENSTACK_ROOT):
	sh test/openstack/unpack.sh "$@"
