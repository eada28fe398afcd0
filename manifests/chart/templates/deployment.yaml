apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-vip-balancer
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (include "selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict) .Values.podAnnotations (dict "kubectl.kubernetes.io/default-container" "balancer") | toYaml | nindent 8 }}
    spec:
      serviceAccountName: kube-vip-balancer
      {{- include "pod" (dict "root" . "selector" (include "selector" . | fromYaml)) | nindent 6 }}
      containers:
        - name: webhook
          args:
            - webhook
            {{- include "commonArgs" . | nindent 12 }}
            - --certificate=kube-vip-balancer-webhook
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: webhook-metric, containerPort: 8443}
          volumeMounts:
            - {name: tls, mountPath: /etc/kube-vip-balancer/tls, readOnly: true}
          # Keep serving until every API server has seen the endpoint go.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- include "container" (dict "root" . "resources" .Values.webhook.resources "probePort" 8081) | nindent 10 }}
        - name: balancer
          args:
            - balancer
            {{- include "commonArgs" . | nindent 12 }}
            - --leader-elect
            {{- if not (include "agentValues" . | fromYaml).enabled }}
            - --agents=false
            {{- end }}
            {{- with .Values.balancer }}
            - --dry-run={{ .dryRun }}
            - --early-failover={{ .earlyFailover }}
            - --ignore-cordon={{ .ignoreCordon }}
            {{- with .leaseNamespaces }}
            - --lease-namespaces={{ join "," . }}
            {{- end }}
            {{- with .kubeVipRenewDeadline }}
            - --kube-vip-renew-deadline={{ . }}
            {{- end }}
            {{- with .kubeVipRetryPeriod }}
            - --kube-vip-retry-period={{ . }}
            {{- end }}
            {{- end }}
          ports:
            - {name: balancer-metric, containerPort: 8444}
          {{- include "container" (dict "root" . "resources" .Values.balancer.resources "probePort" 8082) | nindent 10 }}
      volumes:
        - name: tls
          secret: {secretName: kube-vip-balancer-webhook-tls}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-vip-balancer
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
