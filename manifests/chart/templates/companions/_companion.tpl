{{- /*
A companion's ServiceAccount, RBAC and Deployment. Takes a dict:
  root, name (its subcommand), values (its section of the values), rules (of its ClusterRole),
  and optionally args, env, leases (that it may write besides its own), volumes, volumeMounts and podAnnotations.
*/}}
{{- define "companion" -}}
{{- $root := .root -}}
{{- $name := printf "kube-vip-balancer-%s" .name -}}
{{- $selector := dict "app.kubernetes.io/name" "kube-vip-balancer" "app.kubernetes.io/component" .name -}}
{{- $volumes := concat (.volumes | default list) .values.volumes -}}
{{- $volumeMounts := concat (.volumeMounts | default list) .values.volumeMounts -}}
{{- if include "verifiesMetrics" $root -}}
{{- /* Not "tls", which a volume in the values may well be called. */ -}}
{{- $volume := "metrics-certificate" -}}
{{- /* A missing certificate must cost only the metrics. */ -}}
{{- $secret := dict "secretName" (include "companionTLSSecret" $root) "optional" true -}}
{{- $volumes = append $volumes (dict "name" $volume "secret" $secret) -}}
{{- $volumeMounts = append $volumeMounts (dict "name" $volume "mountPath" (include "tlsFolder" $root) "readOnly" true) -}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- include "marks" $root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "marks" $root | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- if $root.Values.metrics.secure }}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- include "marks" $root | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ prepend (.leases | default list) $name | join ", " }}], verbs: [get, update]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- end }}
  {{- include "marks" $root | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- include "marks" $root | nindent 2 }}
spec:
  replicas: {{ .values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podLabels" (dict "root" $root "selector" $selector) | nindent 8 }}
      {{- with merge (dict) (.podAnnotations | default dict) $root.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "pod" (dict "root" $root "selector" $selector) | nindent 6 }}
      containers:
        - name: {{ .name }}
          args:
            - {{ .name }}
            {{- include "commonArgs" $root | nindent 12 }}
            {{- if include "verifiesMetrics" $root }}
            - --metrics-cert-dir={{ include "tlsFolder" $root }}
            {{- end }}
            - --metrics-bind-address=:8443
            - --health-probe-bind-address=:8081
            {{- range concat (.args | default list) .values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8443}
          {{- with .values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $volumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "container" (dict "root" $root "resources" .values.resources "env" (concat (.env | default list) .values.env) "probePort" 8081) | nindent 10 }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  namespace: {{ $root.Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" $root "labels" (dict "app.kubernetes.io/component" "metrics")) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: companion, port: 8443}
{{- end }}
