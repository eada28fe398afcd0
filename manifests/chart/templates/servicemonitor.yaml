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
      {{- $isCompanion := eq $port "companion" }}
      {{- $secret := include (ternary "companionTLSSecret" "tlsSecret" $isCompanion) $ }}
      scheme: https
      tlsConfig:
        serverName: {{ include (ternary "companionTLSServerName" "tlsServerName" $isCompanion) $ }}
        ca:
          secret: {name: {{ empty $.Values.tls.caBundle | ternary $secret "kube-vip-balancer-ca-bundle" }}, key: ca.crt}
      # Not Prometheus's own token, which would give our pods all of its rights.
      authorization:
        credentials: {name: {{ $monitor.tokenSecret | default "kube-vip-balancer-metrics-token" | quote }}, key: token}
      {{- end }}
    {{- end }}
{{- end }}
