.PHONY: bench-healer

bench-healer: control-plane build ## Time the healer's round over 1,000 nodes (Linux)
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" go test -run '^$$' -bench Round -benchtime 1x ./test/healer
