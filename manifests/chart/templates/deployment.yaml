{{- $ports := include "ports" . | fromYaml -}}
{{- $hostNetwork := .Values.webhook.hostNetwork -}}
{{- /* On the host's network, only the kubelet need reach the probes. */ -}}
{{- $probeHost := $hostNetwork | default false | ternary "127.0.0.1" "" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-vip-balancer
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
  strategy:
    {{- if $hostNetwork }}
    # Two pods cannot share a node's ports, and there may be no node to spare.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- include "podLabels" (dict "root" . "selector" (include "selector" . | fromYaml)) | nindent 8 }}
      annotations: {{- merge (dict) .Values.podAnnotations (dict "kubectl.kubernetes.io/default-container" "balancer") | toYaml | nindent 8 }}
    spec:
      serviceAccountName: kube-vip-balancer
      {{- if $hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "pod" (dict "root" . "selector" (include "selector" . | fromYaml)) | nindent 6 }}
      containers:
        - name: webhook
          args:
            - webhook
            {{- include "commonArgs" . | nindent 12 }}
            {{- if .Values.metrics.secure }}
            - --metrics-cert-dir={{ include "tlsFolder" . }}
            {{- end }}
            - --certificate=kube-vip-balancer-webhook
            - --webhook-bind-address=:{{ $ports.webhook }}
            - --metrics-bind-address=:{{ $ports.webhookMetrics }}
            - --health-probe-bind-address={{ $probeHost }}:{{ $ports.webhookProbe }}
          ports:
            - {name: webhook, containerPort: {{ $ports.webhook }}}
            - {name: webhook-metric, containerPort: {{ $ports.webhookMetrics }}}
          volumeMounts:
            - {name: tls, mountPath: {{ include "tlsFolder" . }}, readOnly: true}
          # Keep serving until every API server has seen the endpoint go.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- include "container" (dict "root" . "resources" .Values.webhook.resources "probeHost" $probeHost "probePort" $ports.webhookProbe) | nindent 10 }}
        - name: balancer
          args:
            - balancer
            {{- include "commonArgs" . | nindent 12 }}
            {{- if .Values.metrics.secure }}
            - --metrics-cert-dir={{ include "tlsFolder" . }}
            {{- end }}
            - --metrics-bind-address=:{{ $ports.balancerMetrics }}
            - --health-probe-bind-address={{ $probeHost }}:{{ $ports.balancerProbe }}
            - --leader-elect
            {{- if not (include "agentValues" . | fromYaml).enabled }}
            - --agents=false
            {{- end }}
            {{- if not (include "withdrawsPods" .) }}
            - --withdraw-pods=false
            {{- end }}
            {{- if include "renewsMetricsToken" . }}
            - --renew-metrics-token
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
            - {name: balancer-metric, containerPort: {{ $ports.balancerMetrics }}}
          {{- if .Values.metrics.secure }}
          volumeMounts:
            - {name: tls, mountPath: {{ include "tlsFolder" . }}, readOnly: true}
          {{- end }}
          {{- include "container" (dict "root" . "resources" .Values.balancer.resources "probeHost" $probeHost "probePort" $ports.balancerProbe) | nindent 10 }}
      volumes:
        - name: tls
          secret: {secretName: {{ include "tlsSecret" . | quote }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-vip-balancer
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
