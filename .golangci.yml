version: "2"
run:
  timeout: 20m
  build-tags: [mutation]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, exhaustive, forbidigo, lll, misspell, nilerr, unconvert, usestdlibvars]
  exclusions:
    rules:
      - {linters: [forbidigo], path-except: '^(agent/(check|decide)|placement|balancer/move|internal/(assignment|nodecheck))/'}
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After.*|New(Timer|Ticker)|Tick)$', msg: take the time as an argument}
    lll:
      line-length: 120
    # The arrows of docs/architecture.md.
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
            - net/netip$
            - regexp$
            - slices$
            - strings$
            - time$
            - unicode$
            - github.com/agnivade/levenshtein
            - github.com/cespare/xxhash/v2
            - github.com/kube-vip-balancer/kube-vip-balancer/api
            - go4.org/netipx
            - k8s.io/apimachinery/pkg/apis/meta/v1$
            - k8s.io/apimachinery/pkg/labels
            - k8s.io/apimachinery/pkg/util/sets
            - k8s.io/apimachinery/pkg/util/validation
        move-is-pure:
          files: ["**/balancer/move/*.go", "!$test"]
          list-mode: strict
          allow:
            - cmp$
            - fmt$
            - hash/crc64$
            - maps$
            - math$
            - slices$
            - strings$
            - time$
            - k8s.io/api/coordination/v1$
            - k8s.io/apimachinery/pkg/apis/meta/v1$
            - k8s.io/apimachinery/pkg/util/sets$
            - github.com/kube-vip-balancer/kube-vip-balancer/api
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/notice
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/record
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot
            - github.com/kube-vip-balancer/kube-vip-balancer/placement
        the-api-and-the-conventions-know-nothing-of-the-rest:
          files: ["**/api/v1alpha1/*.go", "**/internal/kubevip/*.go", "**/internal/notice/*.go", "**/internal/probe/*.go", "!$test"]
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer, desc: everything else builds on this package}
        the-snapshot-comes-before-any-decision:
          files: ["**/internal/snapshot/*.go", "**/internal/record/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/kube-vip-balancer/kube-vip-balancer/api
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/record
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/watch
            - github.com/kube-vip-balancer/kube-vip-balancer/placement
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer, desc: data never flows back into the snapshot}
        only-the-command-runs-the-webhook-or-the-balancer:
          files: ["$all", "!**/cmd/**", "!**/test/**", "!$test"]
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer/balancer$, desc: only the balancer moves a VIP; mark the Node and wait}
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer/webhook, desc: share code through placement or internal}
        the-agent-knows-only-the-api-and-the-record:
          files: ["**/agent/**", "**/cmd/kube-vip-balancer-agent/**", "!**/test/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/kube-vip-balancer/kube-vip-balancer/agent
            - github.com/kube-vip-balancer/kube-vip-balancer/api
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip
            - github.com/kube-vip-balancer/kube-vip-balancer/internal/record
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer, desc: the agent follows its assignments and decides no placement}
            - {pkg: sigs.k8s.io/controller-runtime, desc: it runs on every node and has to stay small}
        only-the-balancer-judges-nodes:
          files: ["$all", "!**/balancer/*.go", "!$test"]
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer/internal/liveness, desc: read the published State}
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer/internal/nodecheck, desc: read the published State}
        nothing-builds-on-the-commands:
          files: ["$all", "!**/cmd/**", "!**/internal/cli/**", "!**/test/**"]
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer/internal/cli, desc: share code through internal}
        nothing-builds-on-the-companions:
          files: ["$all", "!**/cmd/**", "!**/internal/cli/**", "!**/internal/companion/**", "!**/test/**"]
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer/internal/companion, desc: share code through internal}
        the-companions-read-where-a-vip-is:
          files: ["**/internal/companion/**", "**/internal/assignment/*.go", "**/internal/evacuate/*.go", "**/webhook/*.go"]
          deny:
            - {pkg: github.com/kube-vip-balancer/kube-vip-balancer/balancer/move, desc: call assignment.Locate}
        no-fake-clients:
          deny:
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client/fake, desc: test against the real API server}
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: test against the real API server}
formatters:
  enable: [gofmt]
