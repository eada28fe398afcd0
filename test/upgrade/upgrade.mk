# The releases that upgrades are tested from, by commit. Their sources and binaries are kept in the user's cache folder.
RELEASE_0.1.0 := dd524584a63f45c9acdfb21524f6a52ec6878efa
RELEASE_0.2.0 := d7d188982c08e995fc19a07d53658f8e53ecaed7
RELEASES := 0.1.0 0.2.0

release_folder = $(CACHE)/release-$(RELEASE_$(1))
RELEASE_SOURCES := $(foreach release,$(RELEASES),$(call release_folder,$(release))/source)
RELEASE_BINARIES := $(RELEASE_SOURCES:%/source=%/kube-vip-balancer)
# What the tests get, as VERSION=FOLDER.
RELEASE_FOLDERS := $(foreach release,$(RELEASES),$(release)=$(call release_folder,$(release)))

.PHONY: test-upgrade release-sources

# The tests mostly wait, so all run at once.
test-upgrade: control-plane build $(RELEASE_BINARIES) ## Upgrade from each release while moves are pending, and roll back; needs git
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" RELEASES="$(RELEASE_FOLDERS)" \
		go test -count=1 -parallel 8 $(TEST_FLAGS) ./test/upgrade

release-sources: $(RELEASE_SOURCES)

# It is renamed at the end, so that an interrupted run leaves no half tree.
$(RELEASE_SOURCES): $(CACHE)/release-%/source:
	set -e; partial="$@.partial.$$$$"; trap 'rm -rf "$$partial" "$$partial.tar"' EXIT; mkdir -p "$$partial"; \
		git archive --output "$$partial.tar" $*; tar -C "$$partial" -xf "$$partial.tar"; mv "$$partial" "$@"

$(RELEASE_BINARIES): %/kube-vip-balancer: | %/source
	$(call build_tool,"$*/source",-buildvcs=false ./cmd/kube-vip-balancer,-s -w)
