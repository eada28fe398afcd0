{{- if .Values.consulSync.enabled }}
{{- $values := .Values.consulSync }}
{{- $args := list }}
{{- with $values.clusterName }}{{ $args = append $args (print "--cluster-name=" .) }}{{ end }}
{{- with $values.allowNamespaces }}{{ $args = append $args (print "--allow-namespaces=" (join "," .)) }}{{ end }}
{{- with $values.denyNamespaces }}{{ $args = append $args (print "--deny-namespaces=" (join "," .)) }}{{ end }}
{{- $rules := fromYamlArray `
- {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
- {apiGroups: [kube-vip-balancer.io], resources: [vipassignments, vippolicies], verbs: [list, watch]}
` }}
{{ include "companion" (dict "root" . "name" "consul-sync" "values" $values "rules" $rules "args" $args) }}
{{- end }}
