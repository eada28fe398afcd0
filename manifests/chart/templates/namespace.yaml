{{- if or (eq .Release.Namespace "default") (eq .Release.Namespace "kube-system") }}
{{- fail "Install into a namespace of its own (--namespace kube-vip-balancer --create-namespace): the webhooks skip every Service in the product's namespace." }}
{{- end }}
{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels: {{- include "labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
