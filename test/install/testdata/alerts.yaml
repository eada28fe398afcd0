# For "promtool test rules". The test renders rules.yaml from the chart, with its defaults.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: an unheld VIP alerts across a change of leader, and a move does not
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_vip_unheld{namespace="shop",service="web",pod="a"}', values: 0 1 1 stale}
      - {series: 'kube_vip_balancer_vip_unheld{namespace="shop",service="web",pod="b"}', values: _ _ _ 1 0}
      - {series: 'kube_vip_balancer_vip_unheld{namespace="shop",service="moving",pod="a"}', values: 0 1 0 1 0}
    alert_rule_test:
      - {alertname: KubeVipUnheld, eval_time: 2m}
      - alertname: KubeVipUnheld
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, service: web}
            exp_annotations:
              summary: No node holds a VIP.
              description: Neither an agent nor kube-vip announces shop/web. Its Events say why.
              runbook: docs/troubleshooting.md#kubevipunheld
      - {alertname: KubeVipUnheld, eval_time: 4m}

  - name: a VIP that a hard rule leaves without a node alerts after a minute
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_vip_no_allowed_node{namespace="shop",service="web"}', values: 0 1 1 0}
    alert_rule_test:
      - {alertname: KubeVipNoAllowedNode, eval_time: 1m}
      - alertname: KubeVipNoAllowedNode
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, service: web}
            exp_annotations:
              summary: A hard rule leaves a VIP without a node.
              description: "Only nodes that a hard rule forbids could take it. Run: kubectl vip explain web -n shop"
              runbook: docs/troubleshooting.md#kubevipnoallowednode
      - {alertname: KubeVipNoAllowedNode, eval_time: 3m}

  - name: a VIP off its preferred node alerts after 30 minutes, unless it is unheld or has returned
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_vip_on_preferred_node{namespace="shop",service="away"}', values: 0x40}
      - {series: 'kube_vip_balancer_vip_unheld{namespace="shop",service="away"}', values: 0x40}
      - {series: 'kube_vip_balancer_vip_on_preferred_node{namespace="shop",service="unheld"}', values: 0x40}
      - {series: 'kube_vip_balancer_vip_unheld{namespace="shop",service="unheld"}', values: 1x40}
      - {series: 'kube_vip_balancer_vip_on_preferred_node{namespace="shop",service="back"}', values: 0x20 1x20}
      - {series: 'kube_vip_balancer_vip_unheld{namespace="shop",service="back"}', values: 0x40}
    alert_rule_test:
      - {alertname: KubeVipOffPreferredNode, eval_time: 29m}
      - alertname: KubeVipOffPreferredNode
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, service: away}
            exp_annotations:
              summary: A VIP stays away from a better node.
              description: A better node could have taken shop/away for 30 minutes. Its Events say why it has not.
              runbook: docs/troubleshooting.md#kubevipoffpreferrednode

  - name: the first failed move alerts, and so does a later one, but no good move
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_moves_total{kind="Failover",reason="NodeNotReady"}', values: 1+1x60}
      - {series: 'kube_vip_balancer_moves_total{kind="Release",reason="FailedPickup"}', values: _x10 1x29 2x20}
    alert_rule_test:
      - {alertname: KubeVipMovesFailing, eval_time: 9m}
      - alertname: KubeVipMovesFailing
        eval_time: 10m
        exp_alerts: &failedMove
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A kube-vip did not take a VIP that was moved to it.
              description: The FailedPickup Events name the kube-vip pod.
              runbook: docs/troubleshooting.md#kubevipmovesfailing
      - {alertname: KubeVipMovesFailing, eval_time: 30m}
      - {alertname: KubeVipMovesFailing, eval_time: 41m, exp_alerts: *failedMove}
      - {alertname: KubeVipMovesFailing, eval_time: 60m}

  - name: writes that keep failing alert, but neither a single failure nor another program's
    interval: 1m
    input_series:
      - {series: 'controller_runtime_reconcile_errors_total{job="kube-vip-balancer-metrics",controller="leases"}', values: 0 1x18 1+30x20}
      - {series: 'controller_runtime_reconcile_errors_total{job="other",controller="leases"}', values: 0+30x40}
    alert_rule_test:
      - {alertname: KubeVipBalancerWritesFailing, eval_time: 12m}
      - alertname: KubeVipBalancerWritesFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API server refuses the balancer's writes, so VIPs are not moved.
              description: The WriteFailed Events and the balancer's log give the error.
              runbook: docs/troubleshooting.md#kubevipbalancerwritesfailing

  # The clock starts at 0. 651600 s are the alert's 7.5 days and one hour.
  - name: a certificate alerts once half of its renewal time has passed, even if only one pod has it
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_certificate_expiry_timestamp_seconds{certificate="serving",pod="a"}', values: 651600x120}
      - {series: 'kube_vip_balancer_certificate_expiry_timestamp_seconds{certificate="serving",pod="b"}', values: 2592000x120}
      - {series: 'kube_vip_balancer_certificate_expiry_timestamp_seconds{certificate="ca",pod="a"}', values: 315360000x120}
    alert_rule_test:
      - {alertname: KubeVipBalancerCertificateExpiring, eval_time: 70m}
      - alertname: KubeVipBalancerCertificateExpiring
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, certificate: serving}
            exp_annotations:
              summary: A certificate of the webhook has not been renewed.
              description: The serving certificate has 7d 11h 0m 0s left. After that, a new VIP lands on any node first.
              runbook: docs/troubleshooting.md#kubevipbalancercertificateexpiring

  - name: a standby alone counts as down
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_leader{pod="a"}', values: 1x9 stale}
      - {series: 'kube_vip_balancer_leader{pod="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: KubeVipBalancerDown, eval_time: 14m}
      - alertname: KubeVipBalancerDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No balancer is active, or Prometheus cannot scrape it.
              description: kube-vip carries on alone, and the alerts about VIPs cannot fire.
              runbook: docs/troubleshooting.md#kubevipbalancerdown

  - name: KubeVipTwoAnnouncers waits 2 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_vip_two_announcers{namespace="shop",service="web",pod="a"}', values: 0 1 stale}
      - {series: 'kube_vip_balancer_vip_two_announcers{namespace="shop",service="web",pod="b"}', values: _ _ 1x20}
      - {series: 'kube_vip_balancer_vip_two_announcers{namespace="shop",service="brief",pod="b"}', values: 0 1 1 0x20}
    alert_rule_test:
      - {alertname: KubeVipTwoAnnouncers, eval_time: 2m}
      - alertname: KubeVipTwoAnnouncers
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, service: web}
            exp_annotations:
              summary: Two hosts announce a VIP.
              description: Another host announces the address of shop/web. Its TwoAnnouncers Event names the MAC address.
              runbook: docs/troubleshooting.md#kubeviptwoannouncers

  - name: KubeVipHolderUnheard waits 10 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_vip_holder_unheard{namespace="shop",service="web",pod="a"}', values: 0 1 stale}
      - {series: 'kube_vip_balancer_vip_holder_unheard{namespace="shop",service="web",pod="b"}', values: _ _ 1x20}
      - {series: 'kube_vip_balancer_vip_holder_unheard{namespace="shop",service="brief",pod="b"}', values: 0 1 1 0x20}
    alert_rule_test:
      - {alertname: KubeVipHolderUnheard, eval_time: 10m}
      - alertname: KubeVipHolderUnheard
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, service: web}
            exp_annotations:
              summary: A standby would not take over.
              description: The standby of shop/web has never heard the holder. Its HolderUnheard Event names both.
              runbook: docs/troubleshooting.md#kubevipholderunheard

  - name: KubeVipAgentDown waits 10 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_agent_up{node="n1",pod="a"}', values: 1 0 stale}
      - {series: 'kube_vip_balancer_agent_up{node="n1",pod="b"}', values: _ _ 0x20}
      - {series: 'kube_vip_balancer_agent_up{node="n2",pod="b"}', values: 1 0 0 1x20}
    alert_rule_test:
      - {alertname: KubeVipAgentDown, eval_time: 10m}
      - alertname: KubeVipAgentDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: A node that runs kube-vip has no agent.
              description: No agent reports from n1, so a move from there takes seconds and resets connections.
              runbook: docs/troubleshooting.md#kubevipagentdown

  - name: KubeVipAgentCannotFence waits 10 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_agent_cannot_fence{node="n1",pod="a"}', values: 0 1 stale}
      - {series: 'kube_vip_balancer_agent_cannot_fence{node="n1",pod="b"}', values: _ _ 1x20}
      - {series: 'kube_vip_balancer_agent_cannot_fence{node="n2",pod="b"}', values: 0 1 1 0x20}
    alert_rule_test:
      - {alertname: KubeVipAgentCannotFence, eval_time: 10m}
      - alertname: KubeVipAgentCannotFence
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: An agent cannot keep its node silent.
              description: "A move off n1 is timed, and resets connections. To see why, run: kubectl vip doctor"
              runbook: docs/troubleshooting.md#kubevipagentcannotfence

  - name: KubeVipNotServed waits 2 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_vip_not_served{namespace="shop",service="web",pod="a"}', values: 0 1 stale}
      - {series: 'kube_vip_balancer_vip_not_served{namespace="shop",service="web",pod="b"}', values: _ _ 1x20}
      - {series: 'kube_vip_balancer_vip_not_served{namespace="shop",service="api",pod="b"}', values: 0 1 0x20}
    alert_rule_test:
      - {alertname: KubeVipNotServed, eval_time: 2m}
      - alertname: KubeVipNotServed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, service: web}
            exp_annotations:
              summary: A node holds a VIP and does not serve it.
              description: "To see which check fails on which node, run: kubectl vip explain web -n shop"
              runbook: docs/troubleshooting.md#kubevipnotserved

  - name: KubeVipAddressConflict waits 5 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_vip_address_conflict{namespace="shop",service="web",pod="a"}', values: 0 1 stale}
      - {series: 'kube_vip_balancer_vip_address_conflict{namespace="shop",service="web",pod="b"}', values: _ _ 1x20}
      - {series: 'kube_vip_balancer_vip_address_conflict{namespace="shop",service="api",pod="b"}', values: 0 1 0x20}
    alert_rule_test:
      - {alertname: KubeVipAddressConflict, eval_time: 5m}
      - alertname: KubeVipAddressConflict
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, service: web}
            exp_annotations:
              summary: Another host or Service has a VIP's address.
              description: The AddressConflict Event of shop/web names the other party.
              runbook: docs/troubleshooting.md#kubevipaddressconflict

  - name: KubeVipNodeCheckFailing waits 5 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_node_check_failing{node="n1",check="service",pod="a"}', values: 0 1 stale}
      - {series: 'kube_vip_balancer_node_check_failing{node="n1",check="service",pod="b"}', values: _ _ 1x20}
      - {series: 'kube_vip_balancer_node_check_failing{node="n1",check="network",pod="b"}', values: 0 1 0x20}
    alert_rule_test:
      - {alertname: KubeVipNodeCheckFailing, eval_time: 5m}
      - alertname: KubeVipNodeCheckFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, check: service}
            exp_annotations:
              summary: A node fails a check that other nodes pass.
              description: "n1 fails the service check, so it is passed over. Run: kubectl vip doctor"
              runbook: docs/troubleshooting.md#kubevipnodecheckfailing

  - name: KubeVipLinkDown waits 5 minutes, across a change of leader, and ignores a short spell
    interval: 1m
    input_series:
      - {series: 'kube_vip_balancer_node_link_down{node="n1",pod="a"}', values: 0 1 stale}
      - {series: 'kube_vip_balancer_node_link_down{node="n1",pod="b"}', values: _ _ 1x20}
      - {series: 'kube_vip_balancer_node_link_down{node="n2",pod="b"}', values: 0 1 1 0x20}
    alert_rule_test:
      - {alertname: KubeVipLinkDown, eval_time: 5m}
      - alertname: KubeVipLinkDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: A node has lost the VIPs' network.
              description: kube-vip's interface is down or missing on n1, so the node is passed over.
              runbook: docs/troubleshooting.md#kubeviplinkdown
