{{- /*
The API server refuses a malformed annotation or VIPPolicy by itself, so that a webhook that does not answer need block no edit.
These patterns accept all that the placement package does. A test holds the two together.
*/}}
{{- $space := `[\pZ\p{Cf}\t-\r\x85]*` }}
{{- $host := `[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*` }}
{{- $word := `[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?` }}
{{- $entry := printf `((?i:%s)|(%s/)?%s%s=%s(%s)?)` $host $host $word $space $space $word }}
{{- $priority := printf `^%s(%s%s,%s)*(%s|[*])%s(,%s)?$` $space $entry $space $space $entry $space $space }}
{{- $unit := `\s*([nuµμm]?s|m|h)\s*` }}
{{- $failback := printf `(?i)^%s(immediate|manual|[-+]?0|-([0.]+%s)+|[+]?((\d+[.]?\d*|[.]\d+)%s)+)%s$` $space $unit $unit $space }}
{{- $spread := printf `(?i)^%s%s%s$` $space $word $space }}
{{- $key := printf `(%s/)?%s` $host $word }}
{{- $values := printf `[(]%s(%s%s)?(,%s(%s%s)?)*[)]` $space $word $space $space $word $space }}
{{- $test := printf `(!%s%s|%s(%s(==?|!=)(%s%s)?|%s[<>]%s\d+|%s+(in|notin)%s%s)?)` $space $key $key $space $space $word $space $space (trimSuffix "*" $space) $space $values }}
{{- $require := printf `^%s%s%s(,%s%s%s)*(,%s)?$` $space $test $space $space $test $space $space }}
{{- $byte := `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)` }}
{{- $ipv4 := printf `(%s[.]){3}%s` $byte $byte }}
{{- $group := `[\da-fA-F]{1,4}` }}
{{- $ipv6 := printf `(%s:){6}(%s:%s|%s)` $group $group $group $ipv4 }}
{{- $shortIPv6 := printf `(%s(:%s)*)?::((%s:)*(%s|%s))?` $group $group $group $group $ipv4 }}
{{- $patterns := dict "priority" $priority "failback" $failback "spread" $spread }}

{{- /* The checks of the three values that annotations and policies share. Takes the patterns, and the values' names. */}}
{{- define "softValueChecks" -}}
- expression: >-
    !variables.priority.hasValue() ||
    size(bytes(string(variables.priority.value()))) <= 16384 &&
    variables.priority.value().matches(r'{{ .patterns.priority }}') &&
    size(variables.entries) <= 256 &&
    variables.entries.all(entry, size(entry.find('^[^/=]*')) <= 253 &&
    variables.entries.indexOf(entry) == variables.entries.lastIndexOf(entry))
  message: >-
    {{ index .names 0 }}: write up to 256 node names or label=value pairs, each once, with commas,
    as in "node-1, node-2"; "*" may come last
- expression: >-
    !variables.failback.hasValue() || variables.failback.value().matches(r'{{ .patterns.failback }}')
  message: '{{ index .names 1 }}: write "immediate", "manual", or a delay with its unit, such as "30s" or "5m"'
- expression: >-
    !variables.spread.hasValue() || variables.spread.value().matches(r'{{ .patterns.spread }}')
  message: '{{ index .names 2 }}: write a group name of up to 63 letters, digits, "-", "_" and "."'
{{- end }}

{{- define "priorityEntries" -}}
- name: entries
  expression: >-
    variables.priority.value().findAll(r'[-\pL\w./=*,]+').join('').findAll('[^,]+')
    .map(entry, entry.contains('=') ? entry : entry.lowerAscii())
{{- end }}

{{- include "admissionPolicy" (dict "name" "kube-vip-balancer-annotations" "marks" (include "marks" .)) }}
spec:
  # It fails only where a Service is too large to check. The balancer leaves a malformed one alone.
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ include "ownNamespaces" . }}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
  matchConditions: {{- include "annotationChanged" . | nindent 4 }}
  variables:
    - name: changed
      expression: >-
        object.metadata.annotations.filter(key,
        {{- include "isOursAndChanged" . | nindent 8 }})
    - name: unknown
      expression: >-
        variables.changed.filter(key, !(key in ['kubeVipBalancePriority', 'kubeVipBalanceFailback',
        'kubeVipBalanceSpread', 'kubeVipBalanceRequire', 'kubeVipBalanceIP', 'kubeVipBalanceEvacuate']))
    {{- range list "Priority" "Failback" "Spread" "Require" }}
    - name: {{ lower . }}
      expression: >-
        'kubeVipBalance{{ . }}' in variables.changed ?
        optional.of(string(object.metadata.annotations['kubeVipBalance{{ . }}'])) : optional.none()
    {{- end }}
    {{- include "priorityEntries" . | nindent 4 }}
  validations:
    - expression: size(variables.unknown) == 0
      messageExpression: "variables.unknown[0] + ': unknown annotation: check its spelling'"
    {{- include "softValueChecks" (dict "patterns" $patterns "names" (list "kubeVipBalancePriority" "kubeVipBalanceFailback" "kubeVipBalanceSpread")) | nindent 4 }}
    - expression: >-
        !variables.require.hasValue() ||
        size(bytes(string(variables.require.value()))) <= 1024 && variables.require.value().matches(r'{{ $require }}')
      message: 'kubeVipBalanceRequire: write a label selector of up to 1024 bytes, as in "vlan20=true, rack!=3"'
---
{{ include "admissionPolicy" (dict "name" "kube-vip-balancer-policies" "marks" (include "marks" .)) }}
spec:
  # The balancer ignores what does not parse, and says so in the policy's status.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [kube-vip-balancer.io], apiVersions: [v1alpha1], resources: [vippolicies], operations: [CREATE, UPDATE]}
  matchConditions: {{- include "specChanged" . | nindent 4 }}
  variables:
    {{- range list "priority" "failback" "spread" }}
    - name: {{ . }}
      expression: optional.ofNonZeroValue(string(object.spec.?{{ . }}.orValue('')))
    {{- end }}
    {{- include "priorityEntries" . | nindent 4 }}
  validations:
    {{- include "softValueChecks" (dict "patterns" $patterns "names" (list "spec.priority" "spec.failback" "spec.spread")) | nindent 4 }}
    {{- /* Kubernetes 1.30 refuses isIP in a new policy. "::" leaves room for seven groups, and an IPv4 tail fills two. */}}
    - expression: >-
        object.spec.?match.?addresses.orValue([]).all(entry,
        [entry.findAll(r'[^\pZ\p{Cf}\t-\r\x85]+').join('')].all(text,
        text.matches('^[^/-]+(/[0-9]{1,3}|-[^/-]+)?$') &&
        text.find('^[^/]+').split('-').all(address, address.contains('::') ?
        address.matches(r'^{{ $shortIPv6 }}$') && size(address.findAll('[^:]+')) <= (address.contains('.') ? 6 : 7) :
        address.matches(r'^({{ $ipv4 }}|{{ $ipv6 }})$')) &&
        (!text.contains('/') || int(text.split('/')[1]) <= (text.contains(':') ? 128 : 32))))
      message: 'spec.match.addresses: write one address, subnet or range in each entry, as in "10.0.0.0/24"'
    {{- range list "match.?namespaceSelector" "match.?serviceSelector" "allowedNodes" }}
    - expression: >-
        object.spec.?{{ . }}.?matchLabels.orValue({}).all(key, key.matches(r'^{{ $key }}$') &&
        object.spec.{{ replace "?" "" . }}.matchLabels[key].matches(r'^({{ $word }})?$')) &&
        object.spec.?{{ . }}.?matchExpressions.orValue([]).all(test, test.key.matches(r'^{{ $key }}$') &&
        test.operator in (size(test.?values.orValue([])) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist']) &&
        test.?values.orValue([]).all(value, value.matches(r'^({{ $word }})?$')))
      message: >-
        spec.{{ replace "?" "" . }}: write valid labels, and the operator In or NotIn with values, or Exists or DoesNotExist without
    {{- end }}
