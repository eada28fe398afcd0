apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-vip-balancer
  {{- include "marks" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-vip-balancer
  {{- include "marks" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods]
    verbs: [list, watch]
  {{- if include "withdrawsPods" . }}
  # To mark a dead node's pods as not ready.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [get, patch]
  {{- end }}
  # patch: to correct kube-vip.io/vipHost.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, patch]
  - apiGroups: [kube-vip-balancer.io]
    resources: [vipassignments]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [kube-vip-balancer.io]
    resources: [vippolicies]
    verbs: [list, watch]
  - apiGroups: [kube-vip-balancer.io]
    resources: [vippolicies/status]
    verbs: [update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To tell kube-vip's pods from a tenant's, and to check who asks for the metrics.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if .Values.metrics.secure }}
  # To check who asks for the metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-vip-balancer
  {{- include "marks" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-vip-balancer
subjects:
  - kind: ServiceAccount
    name: kube-vip-balancer
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-vip-balancer
  {{- include "marks" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  # Leader election, and the Lease that holds the balancer's state.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-vip-balancer]
    verbs: [update]
  {{- if not .Values.tls.secretName }}
  # To say why a renewal is overdue.
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    resourceNames: [kube-vip-balancer-webhook]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-vip-balancer
  {{- include "marks" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-vip-balancer
subjects:
  - kind: ServiceAccount
    name: kube-vip-balancer
    namespace: {{ .Release.Namespace | quote }}
---
# Bind this to whatever scrapes the metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-vip-balancer-metrics-reader
  {{- include "marks" . | nindent 2 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# Whoever may view the whole cluster may see where its VIPs are.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-vip-balancer-viewer
  {{- include "marksWith" (dict "root" . "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) | nindent 2 }}
rules:
  - apiGroups: [kube-vip-balancer.io]
    resources: [vipassignments, vippolicies]
    verbs: [get, list, watch]
