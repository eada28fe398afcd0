apiVersion: v2
name: kube-vip-balancer
description: Puts each kube-vip Service VIP on the node that you prefer
type: application
version: 0.3.0
appVersion: 0.3.0
# Match conditions and the preStop sleep action.
kubeVersion: ">=1.30.0-0"
