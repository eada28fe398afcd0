apiVersion: v1
kind: Service
metadata:
  name: kube-vip-balancer-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "labels" . | nindent 4 }}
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
  labels: {{- include "labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A pod that is not ready, as with an expired certificate, is the one to look at.
  publishNotReadyAddresses: true
  selector: {{- include "selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 8443}
    - {name: balancer, port: 8444}
