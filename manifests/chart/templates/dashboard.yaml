{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-vip-balancer-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" . "labels" .Values.monitoring.dashboard.labels) | nindent 2 }}
data:
  kube-vip-balancer.json: {{ .Files.Get "monitoring/dashboard.json" | mustFromJson | mustToJson | quote }}
{{- end }}
