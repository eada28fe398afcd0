networkPolicy:
  enabled: true
  webhookFrom: [{ipBlock: {cidr: 192.0.2.0/28}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {team: monitoring}}}]
  apiServerTo: [{ipBlock: {cidr: 192.0.2.16/28}}]
  apiServerPorts: [16443]
  kubeletTo: [{ipBlock: {cidr: 192.0.2.0/24}}]
  kubeletPorts: [10251]
  companionEgress: [{ports: [{port: 8500}]}]
