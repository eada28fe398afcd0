.PHONY: wire-programs e2e e2e-outcomes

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
e2e-outcomes: wire-programs ## Run the wire scenarios as root with the stand-in, and judge no times
	$(WIRE) -kube-vip bin/kube-vip-standin -outcomes -main -columns product,no-agents -services 3 -clusters 8 \
		-scenarios $(or $(SCENARIOS),all) $(E2E_FLAGS)
