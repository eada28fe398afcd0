.PHONY: bench-agent

bench-agent: control-plane build ## Measure an agent at rest, with 1,000 assignments and two holders to watch, as root
	KUBE_VIP_BALANCER_AGENT_BIN="$(CURDIR)/bin/kube-vip-balancer-agent" KUBE_VIP_BALANCER_REQUIRE_PROGRAMS=1 \
		go test -run '^$$' -bench . -benchtime 1x -v ./test/agent
