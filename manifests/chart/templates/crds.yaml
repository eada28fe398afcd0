{{- /* Templates, because Helm never upgrades what is in a chart's crds folder. */}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{ $.Files.Get $path }}
{{- end }}
