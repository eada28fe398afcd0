{{- /* Templates, because Helm never upgrades what is in a chart's crds folder. */}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- /* Deleting a definition deletes its objects. People write VIPPolicies, whereas the balancer rebuilds VIPAssignments. */}}
{{- $annotations := eq $definition.spec.names.kind "VIPPolicy" | ternary (dict "helm.sh/resource-policy" "keep") dict }}
{{- $_ := merge $definition.metadata (include "marksWith" (dict "root" $ "annotations" $annotations) | fromYaml) }}
---
{{ toYaml $definition }}
{{- end }}
