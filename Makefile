export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

# The control plane is kept by version in the user's cache folder, so that a new clone reuses it.
# test/bed looks for it in the same place.
KUBERNETES_VERSION := v1.37.2
ETCD_VERSION := v3.7.4
ifeq ($(shell uname -s),Darwin)
USER_CACHE := $(HOME)/Library/Caches
else
USER_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
endif
CACHE := $(USER_CACHE)/kube-vip-balancer
ASSETS := $(CACHE)/k8s-$(KUBERNETES_VERSION)-etcd-$(ETCD_VERSION)

# Without these the API server reports v0.0.0.
VERSION_PACKAGE := k8s.io/component-base/version
version_part = $(word $(1),$(subst ., ,$(KUBERNETES_VERSION:v%=%)))
ASSET_LDFLAGS := -s -w -X $(VERSION_PACKAGE).gitVersion=$(KUBERNETES_VERSION) -X $(VERSION_PACKAGE).gitMajor=$(call version_part,1) -X $(VERSION_PACKAGE).gitMinor=$(call version_part,2)

LINT_VERSION := 2.15.0
PINNED_LINT := $(CACHE)/golangci-lint-v$(LINT_VERSION)
# Any version on PATH will do: some packaged builds report none.
LINT := $(if $(shell command -v golangci-lint),golangci-lint,$(PINNED_LINT))

KUBE_VIP_BALANCER_BIN ?= $(CURDIR)/bin/kube-vip-balancer
FUZZ_TIME ?= 30s
RUNS ?= 10
PACKAGES ?= ./...

# build_tool MODULE,PACKAGE,LDFLAGS renames at the end, so that an interrupted build leaves no half binary.
define build_tool
@echo "Building $(@F) from source into $(@D)."
@echo "The first build is slow: up to 5 minutes a program on 2 cores. Later runs reuse it."
@mkdir -p "$(@D)"
@partial="$@.partial.$$$$"; trap 'rm -f "$$partial"' EXIT; \
	go build -C $(1) -ldflags "$(3)" -o "$$partial" $(2) && mv "$$partial" "$@"
endef

.PHONY: help build control-plane test demo e2e vet lint fuzz deflake

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/kube-vip-balancer
	go build -ldflags "-X main.version=$(VERSION)" -o bin/kube-vip-balancer ./cmd/kube-vip-balancer

control-plane: ## Build etcd, kube-apiserver and kube-controller-manager, unless KUBEBUILDER_ASSETS names a folder of them
ifndef KUBEBUILDER_ASSETS
control-plane: $(ASSETS)/kube-apiserver $(ASSETS)/etcd $(ASSETS)/kube-controller-manager
endif

$(ASSETS)/kube-apiserver $(ASSETS)/kube-controller-manager:
	$(call build_tool,test/tools,k8s.io/kubernetes/cmd/$(@F),$(ASSET_LDFLAGS))

$(ASSETS)/etcd:
	$(call build_tool,test/tools,go.etcd.io/etcd/server/v3,$(ASSET_LDFLAGS))

$(PINNED_LINT):
	$(call build_tool,test/tools/lint,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,-s -w)

# -count=1: Go's test cache cannot see that the product binary, which the tests run, has changed.
test: control-plane build ## Run the unit and integration tests, on a real control plane
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" go test -count=1 $(PACKAGES)

demo: control-plane build ## Show placement, failover and failback without root; KEEP=1 leaves it running
	go build -o bin/demo ./test/demo
	@KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

e2e: control-plane build ## Run the wire suite as root; takes KUBE_VIP_BIN, TIMINGS=5/3/1, POLICY=Cluster, SERVICES, SCENARIOS, E2E_FLAGS
	go build -o bin/ ./test/wire ./test/standin/kube-vip-standin
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" bin/wire $(strip -kube-vip "$(or $(KUBE_VIP_BIN),bin/kube-vip-standin)" \
		$(if $(TIMINGS),-timings $(TIMINGS)) $(if $(POLICY),-policy $(POLICY)) \
		$(if $(SERVICES),-services $(SERVICES)) $(if $(SCENARIOS),-scenarios $(SCENARIOS)) $(E2E_FLAGS))

vet: ## Run go vet
	go vet ./...

lint: $(filter $(PINNED_LINT),$(LINT)) ## Run golangci-lint: from PATH, else the pinned version, built from source
	$(LINT) run ./...

fuzz: ## Fuzz the priority parser for FUZZ_TIME (30s)
	go test -run '^$$' -fuzz '^FuzzParsePriority$$' -fuzztime $(FUZZ_TIME) ./placement

deflake: control-plane build ## Run the tests of PACKAGES (./...) RUNS (10) times in random order, up to the first failure
	@for run in $$(seq $(RUNS)); do \
		echo "Run $$run of $(RUNS)"; \
		KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" go test -count=1 -shuffle=on -failfast $(PACKAGES) || exit 1; \
	done
