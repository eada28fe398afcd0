.PHONY: test-programs bench-syncs

# Go's own output does not show a skipped test.
test: test-programs
test-programs:
	@for program in consul kcat; do \
		command -v $$program >/dev/null && continue; \
		if [ "$$KUBE_VIP_BALANCER_REQUIRE_PROGRAMS" = 1 ]; then echo "$$program is not on PATH, and KUBE_VIP_BALANCER_REQUIRE_PROGRAMS=1." >&2; exit 1; fi; \
		case $$program in \
		consul) echo "LEFT OUT: the tests of consul-sync against a real agent, because consul is not on PATH." ;; \
		kcat) echo "LEFT OUT: reading kafka-sync's records with a second client, because kcat is not on PATH." ;; \
		esac; \
	done

bench-syncs: control-plane build ## Time consul-sync and kafka-sync: a VIP's move, and a first sync of PODS (10000) pods; needs consul
	KUBE_VIP_BALANCER_BIN="$(KUBE_VIP_BALANCER_BIN)" KUBE_VIP_BALANCER_REQUIRE_PROGRAMS=1 \
		go test -run '^$$' -bench . -benchtime 1x -timeout 30m -v ./test/syncs $(if $(PODS),-pods $(PODS))
