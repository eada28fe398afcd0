{{- /*
"helm test" runs "doctor", with rights that last only as long as the test.
"helm template" can look nothing up, and so leaves all this out: what applies its output would install it for good.
*/}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $name := "kube-vip-balancer-test" }}
{{- $selector := dict "app.kubernetes.io/name" "kube-vip-balancer" "app.kubernetes.io/component" "test" }}
{{- $marks := include "marksWith" (dict "root" . "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-weight" "-1"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed")) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $marks | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- $marks | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
  - {apiGroups: [kube-vip-balancer.io], resources: [vipassignments, vippolicies], verbs: [list, watch]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kube-vip-balancer]
    verbs: [get]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    resourceNames: [kube-vip-balancer-webhook, kube-vip-balancer-ca]
    verbs: [get]
---
# The webhook is tried with a dry run, which RBAC does not tell from a write.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: default
  {{- $marks | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services], verbs: [create]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: default
  {{- end }}
  {{- $marks | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
# It stays until the next test, for its log.
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" . "labels" (include "podLabels" (dict "root" . "selector" $selector) | fromYaml)
    "annotations" (merge (dict "helm.sh/hook" "test") .Values.podAnnotations)) | nindent 2 }}
spec:
  serviceAccountName: {{ $name }}
  restartPolicy: Never
  {{- include "pod" (dict "root" . "selector" $selector) | nindent 2 }}
  containers:
    - name: doctor
      args: [doctor, --namespace=default, --balancer-namespace={{ .Release.Namespace }}]
      {{- include "container" (dict "root" . "resources" .Values.balancer.resources) | nindent 6 }}
{{- end }}
