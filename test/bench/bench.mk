.PHONY: bench-scale

bench-scale: control-plane build ## Measure a spread group of 1,000 Services on 1,000 nodes (Linux); takes BENCH_FLAGS
	go build -o bin/bench ./test/bench
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" bin/bench -scale $(BENCH_FLAGS)
