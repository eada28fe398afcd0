cluster-name: 5d12f6fd-a196-4bf0-ae4c-1f639a523a52
dry-run: false
monitor-interval: 30s
check-delay-after-add: 20m
leader-elect: true
healthcheck:
  master:
    - type: Endpoint
      params:
        unhealthy-duration: 3m
        protocol: HTTPS
        port: 6443
        endpoints: ["/healthz"]
        ok-codes: [200]
    - type: NodeCondition
      params:
        unhealthy-duration: 3m
        types: ["Ready"]
        ok-values: ["True"]
  worker:
    - type: NodeCondition
openstack:
  auth-url: https://keystone.example/v3
  user-id: trustee
  password: 0123
  trust-id: trust
  region: RegionOne
