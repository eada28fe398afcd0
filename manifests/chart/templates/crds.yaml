{{- /* Templates, because Helm never upgrades what is in a chart's crds folder. */}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- $_ := merge $definition.metadata (include "marks" $ | fromYaml) }}
---
{{ toYaml $definition }}
{{- end }}
