{{- if .Values.kafkaSync.enabled }}
{{- $values := .Values.kafkaSync }}
{{- $args := list (print "--brokers=" (join "," $values.brokers | required "kafkaSync.brokers must name at least one broker, such as kafka:9092")) }}
{{- with $values.podTopic }}{{ $args = append $args (print "--pod-topic=" .) }}{{ end }}
{{- with $values.vipTopic }}{{ $args = append $args (print "--vip-topic=" .) }}{{ end }}
{{- $rules := fromYamlArray `
- {apiGroups: [""], resources: [namespaces, nodes, pods, replicationcontrollers, services], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
- {apiGroups: [kube-vip-balancer.io], resources: [vipassignments, vippolicies], verbs: [list, watch]}
` }}
{{ include "companion" (dict "root" . "name" "kafka-sync" "values" $values "rules" $rules "args" $args) }}
{{- end }}
