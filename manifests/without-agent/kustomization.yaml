# Leaves the agents out of install.yaml, as the chart's agent.enabled=false does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {labelSelector: app.kubernetes.io/component=agent}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: any}
  - target: {kind: Deployment, name: kube-vip-balancer}
    patch: |
      - {op: test, path: /spec/template/spec/containers/1/name, value: balancer}
      - {op: add, path: /spec/template/spec/containers/1/args/-, value: --agents=false}
