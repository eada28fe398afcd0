{{- if .Values.consulSync.enabled }}
{{- $values := .Values.consulSync }}
{{- $args := list }}
{{- with $values.clusterName }}{{ $args = append $args (print "--cluster-name=" .) }}{{ end }}
{{- with $values.allowNamespaces }}{{ $args = append $args (print "--allow-namespaces=" (join "," .)) }}{{ end }}
{{- with $values.denyNamespaces }}{{ $args = append $args (print "--deny-namespaces=" (join "," .)) }}{{ end }}
{{- with $values.sharedServices }}{{ $args = append $args (print "--shared-services=" (join "," .)) }}{{ end }}
{{- $env := list }}
{{- $inEnv := false }}
{{- range $values.env }}{{ if eq .name "CONSUL_HTTP_ADDR" }}{{ $inEnv = true }}{{ end }}{{ end }}
{{- if and $values.address $inEnv }}
{{- fail "consulSync.address and CONSUL_HTTP_ADDR in consulSync.env say the same: keep one" }}
{{- else if $values.address }}
{{- $env = list (dict "name" "CONSUL_HTTP_ADDR" "value" $values.address) }}
{{- else if not (or $inEnv $values.envFrom) }}
{{- fail "consulSync.address must say where Consul is, such as http://consul.example.com:8500" }}
{{- end }}
{{- $rules := fromYamlArray `
- {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
- {apiGroups: [kube-vip-balancer.io], resources: [vipassignments, vippolicies], verbs: [list, watch]}
` }}
{{ include "companion" (dict "root" . "name" "consul-sync" "values" $values "rules" $rules "args" $args "env" $env) }}
{{- end }}
