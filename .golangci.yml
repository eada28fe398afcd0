version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, exhaustive, misspell, nilerr, unconvert, usestdlibvars]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    # Data flows one way: caches, snapshot, placement, decision, write.
    depguard:
      rules:
        placement-is-pure:
          files: ["**/placement/*.go", "!$test"]
          list-mode: strict
          allow:
            - cmp$
            - errors$
            - fmt$
            - iter$
            - maps$
            - regexp$
            - slices$
            - strings$
            - time$
            - unicode$
            - github.com/agnivade/levenshtein
            - github.com/cespare/xxhash/v2
            - k8s.io/apimachinery/pkg/util/sets
            - k8s.io/apimachinery/pkg/util/validation
        only-the-command-joins-webhook-and-balancer:
          files: ["$all", "!**/cmd/**", "!**/test/**", "!$test"]
          deny:
            - pkg: github.com/kube-vip-balancer/kube-vip-balancer/balancer
              desc: only the balancer moves a VIP; mark the Node and wait
            - pkg: github.com/kube-vip-balancer/kube-vip-balancer/webhook
              desc: share code through placement or internal
        no-fake-clients:
          deny:
            - pkg: sigs.k8s.io/controller-runtime/pkg/client/fake
              desc: test against the real API server
            - pkg: k8s.io/client-go/kubernetes/fake
              desc: test against the real API server
formatters:
  enable: [gofmt]
