{{- /*
Helm cannot make a CRD and an object of its kind in one step. Until the cluster has the CRD the policies are hooks,
which run after it, and carry the marks by which the next upgrade adopts them.
*/}}
{{- $hasKind := .Capabilities.APIVersions.Has "kube-vip-balancer.io/v1alpha1/VIPPolicy" }}
{{- $hook := dict "helm.sh/hook" "post-install,post-upgrade,post-rollback"
  "meta.helm.sh/release-name" .Release.Name "meta.helm.sh/release-namespace" .Release.Namespace }}
{{- $policies := .Values.policies | default dict }}
{{- range $name, $spec := $policies }}
{{- if not (kindIs "invalid" $spec) }}
---
apiVersion: kube-vip-balancer.io/v1alpha1
kind: VIPPolicy
metadata:
  name: {{ quote $name }}
  {{- include "marksWith" (dict "root" $ "labels" (dict "app.kubernetes.io/managed-by" $.Release.Service) "annotations" (ternary (dict) $hook $hasKind)) | nindent 2 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}

{{- /*
One that has not been adopted is in no manifest, and so outlasts its entry in the values, and an uninstall.
Only a hook can delete it.
*/}}
{{- if $hasKind }}
{{- range (lookup "kube-vip-balancer.io/v1alpha1" "VIPPolicy" "" "").items }}
{{- $marks := .metadata.annotations | default dict }}
{{- if and (hasKey $marks "helm.sh/hook") (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (kindIs "invalid" (index $policies .metadata.name)) }}
---
apiVersion: kube-vip-balancer.io/v1alpha1
kind: VIPPolicy
metadata:
  name: {{ quote .metadata.name }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  match: {addresses: [0.0.0.0]}
{{- end }}
{{- end }}
{{- end }}
