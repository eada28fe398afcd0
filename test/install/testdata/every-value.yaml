# Every value differs from its default, except those in testedApart.
image: {repository: example.test/balancer, tag: 20261231, pullPolicy: Always}
imagePullSecrets: [{name: pull}]
replicas: 3
createNamespace: true
logLevel: debug
webhook:
  resources: {requests: {cpu: 11m, memory: 71Mi}, limits: {memory: 301Mi}}
balancer:
  dryRun: true
  earlyFailover: false
  ignoreCordon: true
  leaseNamespaces: [one, two]
  kubeVipRenewDeadline: 7s
  kubeVipRetryPeriod: 1500ms
  resources: {requests: {cpu: 12m, memory: 72Mi}, limits: {memory: 302Mi}}
tls: {duration: 48h, renewBefore: 24h}
metrics: {secure: false}
priorityClassName: important
podAnnotations: {note: "true"}
podLabels: {team: "7"}
nodeSelector: {role: edge}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]
tolerations: [{key: edge, operator: Exists}]
