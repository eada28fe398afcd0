{{- if include "renewsMetricsToken" . }}
{{- $marks := include "marks" . }}
{{- $namespace := quote .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-vip-balancer-metrics-reader
  namespace: {{ $namespace }}
  {{- $marks | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-vip-balancer-metrics-reader
  {{- $marks | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-vip-balancer-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: kube-vip-balancer-metrics-reader, namespace: {{ $namespace }}}
---
# The balancer keeps a short-lived token of that account in here.
apiVersion: v1
kind: Secret
type: Opaque
metadata:
  name: kube-vip-balancer-metrics-token
  namespace: {{ $namespace }}
  {{- $marks | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-vip-balancer-metrics-token
  namespace: {{ $namespace }}
  {{- $marks | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [kube-vip-balancer-metrics-reader]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kube-vip-balancer-metrics-token]
    verbs: [get, patch]
  # To change a label, so that the Prometheus Operator reads the Secret again.
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    resourceNames: [kube-vip-balancer]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-vip-balancer-metrics-token
  namespace: {{ $namespace }}
  {{- $marks | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-vip-balancer-metrics-token}
subjects:
  - {kind: ServiceAccount, name: kube-vip-balancer, namespace: {{ $namespace }}}
{{- end }}
