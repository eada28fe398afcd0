{{- /*
The API server refuses a malformed annotation by itself, so that a webhook that does not answer need block no edit.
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
{{- include "admissionPolicy" (dict "name" "kube-vip-balancer-annotations" "labels" (include "labels" .)) }}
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
        'kubeVipBalanceSpread', 'kubeVipBalanceIP', 'kubeVipBalanceEvacuate']))
    - name: priority
      expression: string(object.metadata.annotations['kubeVipBalancePriority'])
    - name: entries
      expression: >-
        variables.priority.findAll(r'[-\pL\w./=*,]+').join('').findAll('[^,]+')
        .map(entry, entry.contains('=') ? entry : entry.lowerAscii())
  validations:
    - expression: size(variables.unknown) == 0
      messageExpression: "variables.unknown[0] + ': unknown annotation: check its spelling'"
    - expression: >-
        !('kubeVipBalancePriority' in variables.changed) ||
        size(bytes(variables.priority)) <= 16384 &&
        variables.priority.matches(r'{{ $priority }}') &&
        size(variables.entries) <= 256 &&
        variables.entries.all(entry, size(entry.find('^[^/=]*')) <= 253 &&
        variables.entries.indexOf(entry) == variables.entries.lastIndexOf(entry))
      message: >-
        kubeVipBalancePriority: write up to 256 node names or label=value pairs, each once, with commas,
        as in "node-1, node-2"; "*" may come last
    - expression: >-
        !('kubeVipBalanceFailback' in variables.changed) ||
        object.metadata.annotations['kubeVipBalanceFailback'].matches(r'{{ $failback }}')
      message: 'kubeVipBalanceFailback: write "immediate", "manual", or a delay with its unit, such as "30s" or "5m"'
    - expression: >-
        !('kubeVipBalanceSpread' in variables.changed) ||
        object.metadata.annotations['kubeVipBalanceSpread'].matches(r'{{ $spread }}')
      message: 'kubeVipBalanceSpread: write a group name of up to 63 letters, digits, "-", "_" and "."'
