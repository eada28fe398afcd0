export CGO_ENABLED := 0
# These flags shorten a first build, and every target has them so that all share one build cache. No binary keeps its
# debug information. Inlining takes a quarter of the compiler's time, and the product hardly runs this code.
NOT_INLINED := $(addprefix k8s.io/client-go/,applyconfigurations informers kubernetes listers) \
	$(addprefix k8s.io/,kubernetes apiserver apiextensions-apiserver kube-aggregator kube-openapi cloud-provider) \
	go.etcd.io go.opentelemetry.io google.golang.org/grpc github.com/google/cel-go sigs.k8s.io/kustomize
QUICK_FLAGS := -gcflags=all=-dwarf=false $(foreach path,$(NOT_INLINED),'-gcflags=$(path)/...=-dwarf=false -l')
export GOFLAGS := $(QUICK_FLAGS) $(filter-out $(QUICK_FLAGS),$(shell go env GOFLAGS 2>/dev/null))

APP_VERSION := $(shell sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
VERSION ?= $(APP_VERSION)$(addprefix -,$(shell git describe --always --dirty --exclude '*' 2>/dev/null))
# The compiler spends a fifth of its time on collecting garbage unless it is given room.
PROGRESS := GOGC=800 GOMEMLIMIT=2GiB sh test/tools/progress.sh
BUILD := $(PROGRESS) go build -v -ldflags "-s -w -X main.version=$(VERSION)"

IMAGE ?= kube-vip-balancer:$(APP_VERSION)
IMAGE_TOOL ?= $(firstword $(foreach tool,docker podman buildah,$(shell $(tool) info >/dev/null 2>&1 && echo $(tool))) docker)
DIST_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PREFIX ?= $(HOME)/.local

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

# One cache for each checkout: a shared one can replay another's findings, without their nolint comments.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache

# Pinned, because another version may lay the rendered manifests out differently.
HELM := $(CACHE)/helm-v4.3.2

CONTROLLER_GEN := $(CACHE)/controller-gen-v0.23.0

KUBE_VIP_BALANCER_BIN ?= $(CURDIR)/bin/kube-vip-balancer
FUZZ_TIME ?= 30s
RUNS ?= 10
SCHEDULES ?= 20000
# The slowest come first, so that the others run beside them.
PACKAGES ?= $(addprefix ./test/,integration healer kafka consul docs agent syncs) ./...
RACE_TESTS ?= DeadNode|Spread|PodFails|Assignments|DrainEvicts|TheGate|Hundreds|KubeSystem

# build_tool MODULE,PACKAGE,LDFLAGS renames at the end, so that an interrupted build leaves no half binary.
define build_tool
@echo "Building $(@F) from source into $(@D)."
@echo "The first build takes some minutes. Later runs reuse it."
@mkdir -p "$(@D)"
@partial="$@.partial.$$$$"; trap 'rm -f "$$partial"' EXIT; \
	$(PROGRESS) go build -C $(1) -v -ldflags "$(3)" -o "$$partial" $(2) && mv "$$partial" "$@"
endef

.PHONY: help build install dist image publish publish-chart generate manifests check-manifests control-plane test test-long test-search test-mutations test-race demo simulate bench vet lint lint-headers fuzz deflake

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/kube-vip-balancer and bin/kube-vip-balancer-agent
	$(BUILD) -o bin/ ./cmd/kube-vip-balancer ./cmd/kube-vip-balancer-agent

install: build ## Install the binary in PREFIX/bin (~/.local/bin), also as kubectl-vip
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/kube-vip-balancer "$(DESTDIR)$(PREFIX)/bin/kube-vip-balancer"
	ln -sf kube-vip-balancer "$(DESTDIR)$(PREFIX)/bin/kubectl-vip"
	ln -sf kube-vip-balancer "$(DESTDIR)$(PREFIX)/bin/kubectl_complete-vip"

dist: ## Write an archive for each of DIST_PLATFORMS, checksums and a krew manifest to dist/; takes DIST_URL
	rm -rf dist
	set -e; for platform in $(DIST_PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=kube-vip-balancer_$(VERSION)_$${os}_$$arch; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -trimpath -o dist/$$name/kube-vip-balancer ./cmd/kube-vip-balancer; \
		ln -s kube-vip-balancer dist/$$name/kubectl-vip; \
		ln -s kube-vip-balancer dist/$$name/kubectl_complete-vip; \
		tar -C dist/$$name -czf dist/$$name.tar.gz kube-vip-balancer kubectl-vip kubectl_complete-vip; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > checksums.txt
	sh test/tools/krew.sh dist "$(VERSION)" "$(DIST_URL)"

image: ## Build IMAGE with docker, podman or buildah (IMAGE_TOOL); IMAGE_FLAGS takes --platform and the like
	$(IMAGE_TOOL) build --build-arg VERSION=$(VERSION) -t $(IMAGE) $(IMAGE_FLAGS) .

# REGISTRY is a host and an optional path. With http:// before it, TLS is off.
registry = $(patsubst %/,%,$(lastword $(subst ://, ,$(or $(REGISTRY),$(error Name a registry: make $(MAKECMDGOALS) REGISTRY=HOST/PATH)))))
without_tls = $(if $(filter http://%,$(REGISTRY)),$(1))

# The image goes first, so that no chart names one that is not there. Docker takes plain HTTP from its daemon's settings.
publish: IMAGE = $(registry)/kube-vip-balancer:$(VERSION)
publish: ## Push the image, and a chart that names it, to REGISTRY as VERSION
	@$(MAKE) --no-print-directory image IMAGE=$(IMAGE)
	$(IMAGE_TOOL) push $(if $(findstring docker,$(IMAGE_TOOL)),,$(call without_tls,--tls-verify=false)) $(IMAGE)
	@$(MAKE) --no-print-directory publish-chart

publish-chart: $(HELM) ## Push only the chart, for an image that is already at REGISTRY/kube-vip-balancer:VERSION
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	cp -R manifests/chart "$$scratch/chart"; \
	sed 's|^  repository: .*|  repository: $(registry)/kube-vip-balancer|' manifests/chart/values.yaml > "$$scratch/chart/values.yaml"; \
	$(HELM) package "$$scratch/chart" --version $(VERSION) --app-version $(VERSION) --destination "$$scratch" >/dev/null; \
	$(HELM) push "$$scratch"/*.tgz oci://$(registry)/charts $(call without_tls,--plain-http)
	@echo "Install it with:"
	@echo helm upgrade --install kube-vip-balancer oci://$(registry)/charts/kube-vip-balancer --version $(VERSION) \
		$(call without_tls,--plain-http) --namespace kube-vip-balancer --create-namespace --wait

# render FOLDER writes the files that are made from the chart.
define render
@mkdir -p "$(1)/companions"
{ echo '$(GENERATED)'; $(HELM) template kube-vip-balancer manifests/chart --namespace kube-vip-balancer --set createNamespace=true; } > "$(1)/install.yaml"
@printf '%s\n' '$(GENERATED)' 'apiVersion: kustomize.config.k8s.io/v1beta1' 'kind: Kustomization' 'resources:' '  - install.yaml' \
	'images:' '  - name: kube-vip-balancer' '    newTag: $(APP_VERSION)' > "$(1)/kustomization.yaml"
set -e; for name in $(COMPANIONS); do \
	{ echo '$(GENERATED)'; $(HELM) template kube-vip-balancer manifests/chart --namespace kube-vip-balancer \
		--set $(COMPANIONS_ON) --show-only templates/companions/$$name; } > "$(1)/companions/$$name"; \
done
endef
COMPANIONS := $(notdir $(wildcard manifests/chart/templates/companions/*.yaml))
COMPANIONS_ON := 'healer.enabled=true,consulSync.enabled=true,consulSync.address=http://consul:8500,kafkaSync.enabled=true,kafkaSync.brokers={kafka:9092}'
GENERATED := \# Rendered from manifests/chart by "make manifests". Do not edit.

# generate_api CODE,CRDS writes the deep copies and the CRDs into these folders.
generate_api = $(CONTROLLER_GEN) object crd paths=./api/... output:object:dir=$(1) output:crd:dir=$(2)

generate: $(CONTROLLER_GEN) ## Generate the deep copies and the chart's CRDs from api/
	$(call generate_api,api/v1alpha1,manifests/chart/definitions)

manifests: generate $(HELM) ## Render manifests/install.yaml, its kustomization and the companions from the chart
	$(call render,manifests)

check-manifests: $(CONTROLLER_GEN) $(HELM) ## Fail if what is generated or rendered has drifted from its source
	$(call generate_api,bin/_generated,bin/definitions)
	diff -u api/v1alpha1/zz_generated.deepcopy.go bin/_generated/zz_generated.deepcopy.go
	diff -ur manifests/chart/definitions bin/definitions
	$(HELM) lint --strict --namespace kube-vip-balancer manifests/chart
	$(call render,bin/manifests)
	diff -u manifests/install.yaml bin/manifests/install.yaml
	diff -u manifests/kustomization.yaml bin/manifests/kustomization.yaml
	diff -ur manifests/companions bin/manifests/companions

control-plane: ## Build etcd, kube-apiserver and kube-controller-manager, unless KUBEBUILDER_ASSETS names a folder of them
ifndef KUBEBUILDER_ASSETS
control-plane: $(ASSETS)/kube-apiserver $(ASSETS)/etcd $(ASSETS)/kube-controller-manager
# The demo needs one controller of them all.
demo: $(ASSETS)/kube-apiserver $(ASSETS)/etcd
demo: $(or $(wildcard $(ASSETS)/kube-controller-manager),$(ASSETS)/endpointslice-controller)
endif

$(ASSETS)/kube-apiserver $(ASSETS)/kube-controller-manager:
	$(call build_tool,test/tools,k8s.io/kubernetes/cmd/$(@F),$(ASSET_LDFLAGS))

$(ASSETS)/endpointslice-controller:
	$(call build_tool,test/tools,./endpointslice-controller,-s -w)

$(ASSETS)/etcd:
	$(call build_tool,test/tools,go.etcd.io/etcd/server/v3,$(ASSET_LDFLAGS))

$(HELM):
	$(call build_tool,test/tools/helm,helm.sh/helm/v4/cmd/helm,-s -w)

$(CONTROLLER_GEN):
	$(call build_tool,test/tools/generate,sigs.k8s.io/controller-tools/cmd/controller-gen,-s -w)

$(PINNED_LINT):
	$(call build_tool,test/tools/lint,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,-s -w)

# -count=1: Go's test cache cannot see that the product binary, which the tests run, has changed.
# -p 4: the suites mostly wait, and four of them fit on two cores.
GO_TEST = KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" go test -count=1 -p 4 -timeout 20m

test: control-plane build ## Run the unit and integration tests, on a real control plane; takes PACKAGES and TEST_FLAGS
	$(GO_TEST) $(TEST_FLAGS) $(PACKAGES)

# Each is a make of its own, so that they take turns even under -j.
test-long: ## Run the long search, the mutation tests, the long simulation and every wire scenario, as root
	$(MAKE) test-search
	$(MAKE) test-mutations
	$(MAKE) simulate
	$(MAKE) e2e-outcomes

test-search: ## Play every order of two faults on the agents' protocol, with every gap between events
	go test -count=1 -timeout 0 -run '^TestEveryOrderOfTwoFaultsSettles$$' ./agent/decide -exhaustive

test-mutations: ## Cut the product's guards out one at a time, and want the simulation to fail without each
	go test -count=1 -timeout 20m -tags mutation -run '^TestTheSimulationNotices' ./test/simulation

# The race detector needs cgo. The product is built with it too, and then stops at its first race.
test-race: control-plane ## Run the packages that have goroutines, and failovers, under the race detector; needs a C compiler
	CGO_ENABLED=1 go test -race ./agent/... ./balancer/... ./certs ./internal/...
	CGO_ENABLED=1 go build -race -o bin/kube-vip-balancer-race ./cmd/kube-vip-balancer
	GORACE=halt_on_error=1 KUBE_VIP_BALANCER_BIN="$(CURDIR)/bin/kube-vip-balancer-race" \
		go test -count=1 -timeout 20m -run '$(RACE_TESTS)' ./test/integration

demo: build ## Show placement, failover, a takeover and failback without root; KEEP=1 leaves it running
	$(PROGRESS) go build -v -o bin/demo ./test/demo
	@KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" exec bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

simulate: ## Play SCHEDULES (20000) seeded fault schedules in the simulation
	go test -count=1 -timeout 0 -v -run '^TestSchedules$$' ./test/simulation -schedules $(SCHEDULES)

bench: control-plane build ## Measure speed and memory; takes PEER (a command to measure too) and BENCH_FLAGS
	go build -o bin/bench ./test/bench
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" bin/bench $(if $(PEER),-peer "$(PEER)") $(BENCH_FLAGS)

vet: ## Run go vet
	go vet ./...

lint-headers: ## Find statements that hide in the header of an if or a switch
	go run ./test/headerlint

lint: lint-headers $(filter $(PINNED_LINT),$(LINT)) ## Run that and golangci-lint: from PATH, else the pinned version, built from source
	$(LINT) run ./...

fuzz: ## Fuzz the priority parser and the agent's packet parsers, each for FUZZ_TIME (30s)
	go test -run '^$$' -fuzz '^FuzzParsePriority$$' -fuzztime $(FUZZ_TIME) ./placement
	go test -run '^$$' -fuzz '^FuzzFrames$$' -fuzztime $(FUZZ_TIME) ./agent/link
	go test -run '^$$' -fuzz '^FuzzParseReply$$' -fuzztime $(FUZZ_TIME) ./agent/peers
	go test -run '^$$' -fuzz '^FuzzParseSYNAnswer$$' -fuzztime $(FUZZ_TIME) ./agent/peers

deflake: control-plane build ## Run the tests of PACKAGES (all) RUNS (10) times in random order, up to the first failure
	@for run in $$(seq $(RUNS)); do \
		echo "Run $$run of $(RUNS)"; \
		$(GO_TEST) -shuffle=on -failfast $(PACKAGES) || exit 1; \
	done

include test/*/*.mk
