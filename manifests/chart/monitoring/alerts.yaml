# The chart replaces CERTIFICATE_SECONDS with half of tls.renewBefore.
# Each rule drops the pod's labels, so that a change of leader does not restart its clock.
groups:
  - name: kube-vip-balancer
    rules:
      - alert: KubeVipUnheld
        expr: min by (namespace, service) (kube_vip_balancer_vip_unheld) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No node holds a VIP.
          description: Neither an agent nor kube-vip announces {{ $labels.namespace }}/{{ $labels.service }}. Its Events say why.
          runbook: docs/troubleshooting.md#kubevipunheld

      - alert: KubeVipNotServed
        expr: min by (namespace, service) (kube_vip_balancer_vip_not_served) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A node holds a VIP and does not serve it.
          description: "To see which check fails on which node, run: kubectl vip explain {{ $labels.service }} -n {{ $labels.namespace }}"
          runbook: docs/troubleshooting.md#kubevipnotserved
      - alert: KubeVipAddressConflict
        expr: min by (namespace, service) (kube_vip_balancer_vip_address_conflict) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Another host or Service has a VIP's address.
          description: The AddressConflict Event of {{ $labels.namespace }}/{{ $labels.service }} names the other party.
          runbook: docs/troubleshooting.md#kubevipaddressconflict
      - alert: KubeVipNodeCheckFailing
        expr: min by (node, check) (kube_vip_balancer_node_check_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node fails a check that other nodes pass.
          description: "{{ $labels.node }} fails the {{ $labels.check }} check, so it is passed over. Run: kubectl vip doctor"
          runbook: docs/troubleshooting.md#kubevipnodecheckfailing
      - alert: KubeVipNoAllowedNode
        expr: min by (namespace, service) (kube_vip_balancer_vip_no_allowed_node) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A hard rule leaves a VIP without a node.
          description: "Only nodes that a hard rule forbids could take it. Run: kubectl vip explain {{ $labels.service }} -n {{ $labels.namespace }}"
          runbook: docs/troubleshooting.md#kubevipnoallowednode

      - alert: KubeVipOffPreferredNode
        expr: max by (namespace, service) (kube_vip_balancer_vip_on_preferred_node + kube_vip_balancer_vip_unheld) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A VIP stays away from a better node.
          description: A better node could have taken {{ $labels.namespace }}/{{ $labels.service }} for 30 minutes. Its Events say why it has not.
          runbook: docs/troubleshooting.md#kubevipoffpreferrednode

      # A counter first appears with the value 1, which increase() does not see.
      - alert: KubeVipMovesFailing
        expr: >-
          sum(
            increase(kube_vip_balancer_moves_total{reason="FailedPickup"}[15m]) > 0
            or (kube_vip_balancer_moves_total{reason="FailedPickup"} unless kube_vip_balancer_moves_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: A kube-vip did not take a VIP that was moved to it.
          description: The FailedPickup Events name the kube-vip pod.
          runbook: docs/troubleshooting.md#kubevipmovesfailing

      - alert: KubeVipTwoAnnouncers
        expr: min by (namespace, service) (kube_vip_balancer_vip_two_announcers) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Two hosts announce a VIP.
          description: Another host announces the address of {{ $labels.namespace }}/{{ $labels.service }}. Its TwoAnnouncers Event names the MAC address.
          runbook: docs/troubleshooting.md#kubeviptwoannouncers

      - alert: KubeVipHolderUnheard
        expr: min by (namespace, service) (kube_vip_balancer_vip_holder_unheard) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A standby would not take over.
          description: The standby of {{ $labels.namespace }}/{{ $labels.service }} has never heard the holder. Its HolderUnheard Event names both.
          runbook: docs/troubleshooting.md#kubevipholderunheard

      - alert: KubeVipAgentDown
        expr: max by (node) (kube_vip_balancer_agent_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node that runs kube-vip has no agent.
          description: No agent reports from {{ $labels.node }}, so a move from there takes seconds and resets connections.
          runbook: docs/troubleshooting.md#kubevipagentdown

      - alert: KubeVipAgentCannotFence
        expr: min by (node) (kube_vip_balancer_agent_cannot_fence) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An agent cannot keep its node silent.
          description: "A move off {{ $labels.node }} is timed, and resets connections. To see why, run: kubectl vip doctor"
          runbook: docs/troubleshooting.md#kubevipagentcannotfence

      - alert: KubeVipLinkDown
        expr: min by (node) (kube_vip_balancer_node_link_down) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node has lost the VIPs' network.
          description: kube-vip's interface is down or missing on {{ $labels.node }}, so the node is passed over.
          runbook: docs/troubleshooting.md#kubeviplinkdown

      - alert: KubeVipBalancerWritesFailing
        expr: sum(rate(controller_runtime_reconcile_errors_total{job="kube-vip-balancer-metrics", controller="leases"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server refuses the balancer's writes, so VIPs are not moved.
          description: The WriteFailed Events and the balancer's log give the error.
          runbook: docs/troubleshooting.md#kubevipbalancerwritesfailing

      - alert: KubeVipBalancerCertificateExpiring
        expr: min by (certificate) (kube_vip_balancer_certificate_expiry_timestamp_seconds) - time() < CERTIFICATE_SECONDS
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A certificate of the webhook has not been renewed.
          description: The {{ $labels.certificate }} certificate has {{ $value | humanizeDuration }} left. After that, a new VIP lands on any node first.
          runbook: docs/troubleshooting.md#kubevipbalancercertificateexpiring

      - alert: KubeVipBalancerDown
        expr: absent(kube_vip_balancer_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No balancer is active, or Prometheus cannot scrape it.
          description: kube-vip carries on alone, and the alerts about VIPs cannot fire.
          runbook: docs/troubleshooting.md#kubevipbalancerdown
