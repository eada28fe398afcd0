{{- if .Values.monitoring.alerts.enabled }}
{{- /* A certificate is late once half the time for its renewal has passed. Adding to the epoch gives the seconds. */}}
{{- $renewBefore := toDate "2006-01-02Z07" "1970-01-01Z" | mustDateModify .Values.tls.renewBefore | unixEpoch }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kube-vip-balancer
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" . "labels" .Values.monitoring.alerts.labels) | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | replace "CERTIFICATE_SECONDS" (div $renewBefore 2 | toString) | fromYaml | toYaml | nindent 2 }}
{{- end }}
