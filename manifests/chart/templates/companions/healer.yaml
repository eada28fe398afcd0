{{- if .Values.healer.enabled }}
{{- $values := .Values.healer }}
{{- if and $values.config $values.configSecret }}
{{- fail "healer.config and healer.configSecret exclude each other: the Secret holds the whole file" }}
{{- end }}
{{- $name := "kube-vip-balancer-healer" }}
{{- $volume := dict "name" "config" "secret" (dict "secretName" ($values.configSecret | default $name)) }}
{{- $annotations := dict }}
{{- if not $values.configSecret }}
{{- $file := toYaml $values.config }}
{{- $_ := set $annotations "kube-vip-balancer.io/config-checksum" (sha256sum $file) }}
# A Secret, because the file may hold a password or a token.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
stringData:
  config.yaml: | {{- $file | nindent 4 }}
---
{{- end }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "get" "list" "watch" "patch"))
  (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get" "list" "watch"))
  (dict "apiGroups" (list "") "resources" (list "namespaces" "services") "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "") "resources" (list "pods/eviction") "verbs" (list "create"))
  (dict "apiGroups" (list "") "resources" (list "persistentvolumes") "verbs" (list "list"))
  (dict "apiGroups" (list "policy") "resources" (list "poddisruptionbudgets") "verbs" (list "list"))
  (dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list .Release.Namespace) "verbs" (list "get"))
  (dict "apiGroups" (list "cluster.x-k8s.io") "resources" (list "machines") "verbs" (list "get"))
  (dict "apiGroups" (list "remediation.medik8s.io") "resources" (list "nodehealthchecks") "verbs" (list "list"))
  (dict "apiGroups" (list "apps") "resources" (list "daemonsets") "verbs" (list "get"))
  (dict "apiGroups" (list "apps") "resources" (list "deployments") "resourceNames" (list "draino") "verbs" (list "get"))
  (dict "apiGroups" (list "kube-vip-balancer.io") "resources" (list "vipassignments" "vippolicies") "verbs" (list "list" "watch"))
}}
{{ include "companion" (dict
  "root" . "name" "healer" "values" $values
  "rules" (concat $rules $values.remediationRules)
  "leases" (list (print $name "-repairs"))
  "args" (list "--config=/etc/healer/config.yaml")
  "volumes" (list $volume)
  "volumeMounts" (list (dict "name" "config" "mountPath" "/etc/healer" "readOnly" true))
  "podAnnotations" $annotations)
}}
{{- end }}
