.PHONY: wire-programs e2e e2e-outcomes e2e-quick

WIRE = KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" bin/wire

wire-programs: control-plane build
	go build -o bin/ ./test/wire ./test/standin/kube-vip-standin

e2e: wire-programs ## Run the wire suite as root; docs/testing.md has its options, such as KUBE_VIP_BIN
	$(WIRE) $(strip -kube-vip "$(or $(KUBE_VIP_BIN),bin/kube-vip-standin)" \
		$(if $(TIMINGS),-timings $(TIMINGS)) $(if $(POLICY),-policy $(POLICY)) \
		$(if $(KEEPALIVED_BIN),-keepalived "$(KEEPALIVED_BIN)") \
		$(if $(METALLB_SPEAKER_BIN),-metallb-speaker "$(METALLB_SPEAKER_BIN)" -metallb-crds "$(METALLB_CRDS)") \
		$(if $(BIRD_BIN),-bird "$(BIRD_BIN)") $(if $(STOCK),-stock) $(if $(SHARED),-shared) \
		$(if $(SERVICES),-services $(SERVICES)) $(if $(SCENARIOS),-scenarios $(SCENARIOS)) $(E2E_FLAGS))

# Many clusters at kube-vip's default timings: shorter ones would end sooner, and leave a busy machine no margin.
OUTCOMES = $(WIRE) -kube-vip "$(or $(KUBE_VIP_BIN),bin/kube-vip-standin)" -outcomes -main -columns product,no-agents \
	-services 3 -clusters 8 $(E2E_FLAGS)

e2e-outcomes: wire-programs ## Run every wire scenario as root, and judge no times
	$(OUTCOMES) -scenarios $(or $(SCENARIOS),all)

# Each mechanism that only a real kernel can show, once.
QUICK_SCENARIOS := created,pod-returns,node-dies,cut-off,drain,priority-edited,agents-upgraded,kube-vip-killed
QUICK_SCENARIOS := $(QUICK_SCENARIOS),ipv6-pod-returns,ipv6-evacuation,stock-pod-returns,shared-ip-pod-returns
QUICK_SCENARIOS := $(QUICK_SCENARIOS),gateway-lost,ipv6-serving-rules-lost,node-freezes,cluster-node-dies

e2e-quick: wire-programs ## The same for the few scenarios that CI runs
	$(OUTCOMES) -scenarios $(QUICK_SCENARIOS)
