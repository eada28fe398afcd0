{{- /* RBAC grants a verb on every Service, Lease and pod, or on none. These policies narrow that to what we write. */}}

{{- /* Whether a request changes no metadata but the annotations and labels that are given as CEL lists. */}}
{{- define "changesOnly" -}}
object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
object.metadata.?finalizers == oldObject.metadata.?finalizers
{{- range $field, $ours := . }} &&
[object, oldObject].all(side, side.metadata.?{{ $field }}.orValue({}).all(key, key in {{ $ours }} ||
object.metadata.?{{ $field }}[?key] == oldObject.metadata.?{{ $field }}[?key]))
{{- end }}
{{- end }}

{{- /* "helm upgrade --reuse-values" may bring no value. */}}
{{- if ne (toString .Values.limitRights) "false" }}
{{- $marks := include "marks" . }}
{{- $balancer := printf "system:serviceaccount:%s:kube-vip-balancer" .Release.Namespace }}
{{- $agents := ternary (include "agentNamespace" .) "" (include "agentValues" . | fromYaml).enabled }}
{{- include "admissionPolicy" (dict "name" "kube-vip-balancer-services" "marks" $marks) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
  matchConditions:
    - name: the-balancer
      expression: request.userInfo.username == '{{ $balancer }}'
  validations:
    - expression: >-
        oldObject.spec.type == 'LoadBalancer' && object.spec == oldObject.spec &&
        {{- include "changesOnly" (dict "annotations" "['kube-vip.io/vipHost', 'kube-vip-balancer.io/wake']" "labels" "[]") | nindent 8 }}
      message: the balancer may change only the annotations kube-vip.io/vipHost and kube-vip-balancer.io/wake of a LoadBalancer Service
      reason: Forbidden
---
{{ include "admissionPolicy" (dict "name" "kube-vip-balancer-leases" "marks" $marks) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: the-balancer
      expression: request.userInfo.username == '{{ $balancer }}'
  variables:
    - name: own
      expression: >-
        request.namespace + '/' + object.metadata.name in ['{{ .Release.Namespace }}/kube-vip-balancer',
        '{{ .Release.Namespace }}/kube-vip-balancer-state'{{ with $agents }}, '{{ . }}/balancer.kube-vip-balancer.io'{{ end }}]
    - name: ofAnAgent
      expression: oldObject != null && request.namespace == '{{ $agents }}' && 'kube-vip-balancer.io/report' in oldObject.metadata.?annotations.orValue({})
    # A Lease that kube-vip.io/leaseName names is known by who has written it.
    - name: ofAService
      expression: >-
        oldObject != null && request.namespace != 'kube-node-lease' && !request.name.matches('^plndr-(cp|svcs)-lock') &&
        (request.name.startsWith('kubevip-') ||
        'kube-vip-balancer.io/managed' in oldObject.metadata.?labels.orValue({}) ||
        oldObject.metadata.?managedFields.orValue([]).exists(entry,
        entry.manager.startsWith('kube-vip') && !entry.manager.matches('^kube-vip-(balancer|cloud)')))
  validations:
    - expression: variables.own || variables.ofAnAgent || variables.ofAService
      message: the balancer may write only its own Leases and kube-vip's Service Leases
      reason: Forbidden
    - expression: >-
        variables.own || !variables.ofAnAgent || object.spec == oldObject.spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
      message: the balancer may not change what an agent reports
      reason: Forbidden
    - expression: >-
        variables.own || variables.ofAnAgent || !variables.ofAService ||
        {{- include "changesOnly" (dict "annotations" "['kube-vip-balancer.io/record']" "labels" "['kube-vip-balancer.io/managed']") | nindent 8 }}
      message: the balancer may change only the spec of a Service's Lease, and its own annotation and label
      reason: Forbidden
{{- if include "withdrawsPods" . }}
---
{{ include "admissionPolicy" (dict "name" "kube-vip-balancer-pods" "marks" $marks) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
    - name: the-balancer
      expression: request.userInfo.username == '{{ $balancer }}'
  variables:
    - {name: before, expression: dyn(oldObject.status)}
    - {name: after, expression: dyn(object.status)}
  validations:
    - expression: >-
        [variables.before, variables.after].all(side, side.all(field, field == 'conditions' ||
        variables.before[?field] == variables.after[?field])) &&
        variables.before.conditions.filter(c, c.type != 'Ready') == variables.after.conditions.filter(c, c.type != 'Ready') &&
        variables.after.conditions.filter(c, c.type == 'Ready').map(c, c.status) == ['False'] &&
        {{- include "changesOnly" (dict "annotations" "[]" "labels" "[]") | nindent 8 }}
      message: the balancer may only set a pod's condition Ready to False
      reason: Forbidden
{{- end }}
{{- if include "renewsMetricsToken" . }}
---
{{ include "admissionPolicy" (dict "name" "kube-vip-balancer-metrics-token" "marks" $marks) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts/token], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
  matchConditions:
    - name: the-balancer
      expression: request.userInfo.username == '{{ $balancer }}'
  validations:
    - expression: object.spec.audiences == ['kube-vip-balancer-metrics'] && object.spec.expirationSeconds <= 3 * 3600
      message: the balancer may ask only for a token for its metrics, of up to 3 hours
      reason: Forbidden
---
{{ include "admissionPolicy" (dict "name" "kube-vip-balancer-servicemonitor" "marks" $marks) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [monitoring.coreos.com], apiVersions: [v1], resources: [servicemonitors], operations: [UPDATE]}
  matchConditions:
    - name: the-balancer
      expression: request.userInfo.username == '{{ $balancer }}'
  validations:
    # Whoever can change the spec can have Prometheus send them its own token.
    - expression: >-
        object.spec == oldObject.spec &&
        {{- include "changesOnly" (dict "annotations" "[]" "labels" "['kube-vip-balancer.io/token-expires']") | nindent 8 }}
      message: the balancer may change only the label kube-vip-balancer.io/token-expires of its ServiceMonitor
      reason: Forbidden
{{- end }}
{{- if $agents }}
---
{{ include "admissionPolicy" (dict "name" "kube-vip-balancer-agent" "marks" (include "marksWith" (dict "root" . "labels" (dict "app.kubernetes.io/component" "agent")))) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $agents }}}
  matchConditions:
    - name: an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ $agents }}:kube-vip-balancer-agent'
  validations:
    # A pod's token names its node. One that names none was made by an administrator.
    - expression: >-
        object.metadata.name != 'balancer.kube-vip-balancer.io' &&
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]).all(node, node == object.metadata.name)
      message: an agent may write only the Lease that has its node's name
      reason: Forbidden
{{- end }}
{{- end }}
