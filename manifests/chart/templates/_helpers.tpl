{{- /* Names are fixed: a cluster has one install, and the emergency command is then the same everywhere. */}}

{{- define "labels" -}}
app.kubernetes.io/name: kube-vip-balancer
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "selector" -}}
app.kubernetes.io/name: kube-vip-balancer
app.kubernetes.io/component: balancer
{{- end }}

{{- define "injectCA" }}
{{- if not .Values.tls.caBundle }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/kube-vip-balancer-webhook
{{- end }}
{{- end }}

{{- define "caBundle" }}
{{- with .Values.tls.caBundle }}
      caBundle: {{ b64enc . }}
{{- end }}
{{- end }}

{{- /* What both containers have. Takes the root context as "root", and the container's resources. */}}
{{- define "container" -}}
{{- $image := .root.Values.image -}}
{{- $tag := $image.tag | default .root.Chart.AppVersion -}}
image: {{ printf "%s:%s" $image.repository (ternary (int64 $tag) $tag (kindIs "float64" $tag) | toString) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
env:
  # The node that dies may run the API server that we are connected to. client-go would take 45 s to notice.
  - {name: HTTP2_READ_IDLE_TIMEOUT_SECONDS, value: "2"}
  - {name: HTTP2_PING_TIMEOUT_SECONDS, value: "3"}
resources: {{- toYaml .resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
livenessProbe:
  httpGet: {path: /healthz, port: {{ .probePort }}}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: {{ .probePort }}}
  periodSeconds: 3
  timeoutSeconds: 3
{{- end }}

{{- define "commonArgs" -}}
- --namespace={{ .Release.Namespace }}
- --log-level={{ .Values.logLevel }}
- --metrics-secure={{ .Values.metrics.secure }}
{{- end }}
