{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-vip-balancer-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "labels" . | fromYaml) .Values.monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  kube-vip-balancer.json: {{ .Files.Get "monitoring/dashboard.json" | mustFromJson | mustToJson | quote }}
{{- end }}
