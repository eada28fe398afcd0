.PHONY: e2e

e2e: control-plane build ## Run the wire suite as root; docs/testing.md has its options, such as KUBE_VIP_BIN
	go build -o bin/ ./test/wire ./test/standin/kube-vip-standin
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" bin/wire $(strip \
		-kube-vip "$(or $(KUBE_VIP_BIN),bin/kube-vip-standin)" \
		$(if $(TIMINGS),-timings $(TIMINGS)) $(if $(POLICY),-policy $(POLICY)) \
		$(if $(SERVICES),-services $(SERVICES)) $(if $(SCENARIOS),-scenarios $(SCENARIOS)) $(E2E_FLAGS))
