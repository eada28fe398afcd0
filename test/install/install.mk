# The install's tests. They are a module of their own, which keeps cert-manager's controllers out of the product's.
INSTALL_MODULE := test/install
INSTALL_ENV = REPOSITORY="$(CURDIR)" HELM="$(HELM)" KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" \
	RELEASES="$(RELEASE_FOLDERS)"
CLUSTER_ETCD := $(or $(KUBEBUILDER_ASSETS),$(ASSETS))/etcd

.PHONY: test-install test-versions test-release e2e-cluster cluster-programs vet-install lint-install

test-install: control-plane build $(HELM) release-sources ## Test the chart and its TLS with cert-manager's own controllers; takes TEST_FLAGS
	$(INSTALL_ENV) go test -C $(INSTALL_MODULE) -count=1 -timeout 20m $(TEST_FLAGS) .

# OLDEST_KUBERNETES is a folder with the oldest version's kube-apiserver and kube-controller-manager.
oldest = $(abspath $(or $(OLDEST_KUBERNETES),$(error Name a folder of Kubernetes binaries: make test-versions OLDEST_KUBERNETES=DIR)))
# The integration tests that put the admission policies and the webhooks' match conditions to work.
ADMISSION_TESTS := MayWriteOnly|StoppedWebhook|AcceptedForms|RefusedForms|TheGate

test-versions: control-plane build $(HELM) ## Install on the oldest and the newest Kubernetes that the manual names; takes OLDEST_KUBERNETES
	$(INSTALL_ENV) OLDEST_KUBERNETES="$(oldest)" go test -C $(INSTALL_MODULE) -count=1 -run '^TestKubernetesVersions$$' $(TEST_FLAGS) .
	TEST_ASSET_KUBE_APISERVER="$(oldest)/kube-apiserver" TEST_ASSET_KUBE_CONTROLLER_MANAGER="$(oldest)/kube-controller-manager" \
		KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" go test -count=1 -run '$(ADMISSION_TESTS)' $(TEST_FLAGS) ./test/integration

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
