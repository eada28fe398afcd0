{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kube-vip-balancer
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" . "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-vip-balancer
      app.kubernetes.io/component: metrics
  endpoints:
    {{- range $port := list "webhook" "balancer" "companion" }}
    - port: {{ $port }}
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      # A VIP's "namespace" and "service" would otherwise give way to those of the scraped pod.
      honorLabels: true
      {{- if $.Values.metrics.secure }}
      scheme: https
      # The port signs its own certificate. It therefore gets a token that can only read metrics, not Prometheus's own.
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: {{ $monitor.tokenSecret | default "kube-vip-balancer-metrics-reader" | quote }}, key: token}
      {{- end }}
    {{- end }}
{{- if and .Values.metrics.secure (not $monitor.tokenSecret) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-vip-balancer-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: kube-vip-balancer-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" . "annotations" (dict "kubernetes.io/service-account.name" "kube-vip-balancer-metrics-reader")) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-vip-balancer-metrics-reader
  {{- include "marks" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-vip-balancer-metrics-reader
subjects:
  - kind: ServiceAccount
    name: kube-vip-balancer-metrics-reader
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
