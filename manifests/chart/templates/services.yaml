{{- $ports := include "ports" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  name: kube-vip-balancer-webhook
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
spec:
  selector: {{- include "selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: kube-vip-balancer-metrics
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" . "labels" (dict "app.kubernetes.io/component" "metrics")) | nindent 2 }}
spec:
  clusterIP: None
  # A pod that is not ready, as with an expired certificate, is the one to look at.
  publishNotReadyAddresses: true
  selector: {{- include "selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ $ports.webhookMetrics }}}
    - {name: balancer, port: {{ $ports.balancerMetrics }}}
