# The release that upgrades are tested from. Its source and binary are kept in the user's cache folder.
PREVIOUS_COMMIT := dd524584a63f45c9acdfb21524f6a52ec6878efa
PREVIOUS := $(CACHE)/release-$(PREVIOUS_COMMIT)
PREVIOUS_SOURCE := $(PREVIOUS)/source
PREVIOUS_BIN := $(PREVIOUS)/kube-vip-balancer

.PHONY: test-upgrade previous-source

test-upgrade: control-plane build $(PREVIOUS_BIN) ## Upgrade from the previous release while moves are pending, and roll back; needs git
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" PREVIOUS_BIN="$(PREVIOUS_BIN)" PREVIOUS_SOURCE="$(PREVIOUS_SOURCE)" \
		go test -count=1 $(TEST_FLAGS) ./test/upgrade

previous-source: $(PREVIOUS_SOURCE)

# It is renamed at the end, so that an interrupted run leaves no half tree.
$(PREVIOUS_SOURCE):
	set -e; partial="$@.partial.$$$$"; trap 'rm -rf "$$partial" "$$partial.tar"' EXIT; mkdir -p "$$partial"; \
		git archive --output "$$partial.tar" $(PREVIOUS_COMMIT); tar -C "$$partial" -xf "$$partial.tar"; mv "$$partial" "$@"

$(PREVIOUS_BIN): | $(PREVIOUS_SOURCE)
	$(call build_tool,"$(PREVIOUS_SOURCE)",-buildvcs=false ./cmd/kube-vip-balancer,-s -w)
