{{- if or (eq .Release.Namespace "default") (eq .Release.Namespace "kube-system") }}
{{- fail "Install into a namespace of its own (--namespace kube-vip-balancer --create-namespace): the webhooks skip every Service in the product's namespace." }}
{{- end }}
{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  {{- $level := .Values.webhook.hostNetwork | default false | ternary "privileged" "restricted" }}
  {{- include "marksWith" (dict "root" . "labels" (dict "pod-security.kubernetes.io/enforce" $level)) | nindent 2 }}
{{- end }}
