{{- /* One rule. Takes its side, "from" or "to", its peers, of which none means any, and its TCP ports. */}}
{{- define "networkRule" -}}
- ports:
    {{- range .ports }}
    - {protocol: TCP, port: {{ int . }}}
    {{- end }}
  {{- with .peers }}
  {{ $.side }}: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- /* The start of a NetworkPolicy. Takes the root context as "root", and the component whose pods it is for. */}}
{{- define "networkPolicy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kube-vip-balancer{{ if ne .component "balancer" }}-{{ .component }}{{ end }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- include "marks" .root | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: kube-vip-balancer, app.kubernetes.io/component: {{ .component }}}
  policyTypes: [Ingress, Egress]
{{- end }}

{{- /* "helm upgrade --reuse-values" may bring only some of the values. */}}
{{- $values := .Values.networkPolicy | default dict }}
{{- if $values.enabled }}
{{- $ports := include "ports" . | fromYaml }}
{{- $apiServer := include "networkRule" (dict "side" "to" "peers" $values.apiServerTo "ports" ($values.apiServerPorts | default (list 443 6443))) }}
{{- /* What a policy does to a pod on the host's network is not defined. That is also why the agents have none. */}}
{{- if not .Values.webhook.hostNetwork }}
---
{{ include "networkPolicy" (dict "root" . "component" "balancer") }}
  ingress:
    {{- include "networkRule" (dict "side" "from" "peers" $values.webhookFrom "ports" (list $ports.webhook)) | nindent 4 }}
    {{- include "networkRule" (dict "side" "from" "peers" $values.metricsFrom "ports" (list $ports.webhookMetrics $ports.balancerMetrics)) | nindent 4 }}
  egress:
    {{- $apiServer | nindent 4 }}
    {{- if .Values.balancer.earlyFailover }}
    {{- include "networkRule" (dict "side" "to" "peers" $values.kubeletTo "ports" ($values.kubeletPorts | default (list 10250))) | nindent 4 }}
    {{- end }}
{{- end }}
{{- range $component, $companion := dict "healer" .Values.healer "consul-sync" .Values.consulSync "kafka-sync" .Values.kafkaSync }}
{{- if $companion.enabled }}
---
{{ include "networkPolicy" (dict "root" $ "component" $component) }}
  ingress:
    {{- include "networkRule" (dict "side" "from" "peers" $values.metricsFrom "ports" (list 8443)) | nindent 4 }}
  egress:
    {{- with $values.companionEgress }}
    {{- $apiServer | nindent 4 }}
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    {{- toYaml . | nindent 4 }}
    {{- else }}
    # The chart cannot know where Consul, the brokers or the cloud are.
    - {}
    {{- end }}
{{- end }}
{{- end }}
---
{{ include "networkPolicy" (dict "root" . "component" "test") }}
  egress: {{- $apiServer | nindent 4 }}
{{- end }}
