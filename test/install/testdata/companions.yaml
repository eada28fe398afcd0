createNamespace: true
healer:
  <<: &common
    enabled: true
    replicas: 3
    extraArgs: [--log-level=debug]
    env: [{name: PORT, value: "7"}]
    envFrom: [{secretRef: {name: credentials}}]
    volumes: [{name: ca, configMap: {name: ca}}]
    volumeMounts: [{name: ca, mountPath: /ca}]
    resources: {limits: {memory: 303Mi}}
  config: {dry-run: true}
  remediationRules: [{apiGroups: [example.test], resources: [reboots], verbs: [create]}]
consulSync:
  <<: *common
  address: http://consul:8500
  sharedServices: [web-*]
  clusterName: east
  allowNamespaces: [one, two]
  denyNamespaces: [three]
kafkaSync:
  <<: *common
  brokers: ["a:9092", "b:9092"]
  podTopic: pods
  vipTopic: vips
