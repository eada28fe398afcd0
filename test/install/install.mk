# The install's tests. They are a module of their own, which keeps cert-manager's controllers out of the product's.
INSTALL_MODULE := test/install
INSTALL_ENV = REPOSITORY="$(CURDIR)" HELM="$(HELM)" KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" \
	PREVIOUS_SOURCE="$(PREVIOUS_SOURCE)"
CLUSTER_ETCD := $(or $(KUBEBUILDER_ASSETS),$(ASSETS))/etcd

.PHONY: test-install test-release e2e-cluster cluster-programs vet-install lint-install

test-install: control-plane build $(HELM) previous-source ## Test the chart and its TLS with cert-manager's own controllers; takes TEST_FLAGS
	$(INSTALL_ENV) go test -C $(INSTALL_MODULE) -count=1 -timeout 20m $(TEST_FLAGS) .

test-release: control-plane ## Run the demo with the binary from "make dist" and "make install" of a fresh clone of HEAD
	sh $(INSTALL_MODULE)/release.sh

cluster-programs:
	@sh $(INSTALL_MODULE)/cluster/programs.sh $(KUBE_VIP_BIN)

# The builds are in the recipe, so that even with -j a missing program is named before any of them starts.
# The test binary runs without "go test", which would not wait for it to clean up after Ctrl-C.
e2e-cluster: cluster-programs ## Install the image on three real kubelets, as root; takes KUBE_VIP_BIN and AGENTS=false
	@$(MAKE) --no-print-directory $(HELM) $(CLUSTER_ETCD)
	go mod download
	go build -o bin/ ./test/standin/kube-vip-standin
	go build -C $(INSTALL_MODULE) -o "$(CURDIR)/bin/" ./cluster/answer
	go test -C $(INSTALL_MODULE) -c -tags cluster -o "$(CURDIR)/bin/cluster.test" ./cluster
	$(INSTALL_ENV) ETCD="$(abspath $(CLUSTER_ETCD))" KUBE_VIP_BIN="$(abspath $(or $(KUBE_VIP_BIN),bin/kube-vip-standin))" \
		AGENTS="$(or $(AGENTS),true)" exec bin/cluster.test -test.v -test.timeout 40m $(TEST_FLAGS)

vet-install: ## Run go vet on the install's tests
	go vet -C $(INSTALL_MODULE) -tags cluster ./...

lint-install: $(filter $(PINNED_LINT),$(LINT)) ## Run golangci-lint on the install's tests
	cd $(INSTALL_MODULE) && $(LINT) run --build-tags cluster ./...
