apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kube-vip-balancer
  {{- include "webhookMarks" . | nindent 2 }}
webhooks:
  # It also refuses what is malformed: only a mutating webhook comes before the admission policy, which says less.
  - name: default-service.kube-vip-balancer.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig: {{- include "clientConfig" (dict "root" . "path" "/default-service") | nindent 6 }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ include "ownNamespaces" . }}]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
    matchConditions: {{- include "annotationChanged" . | nindent 6 }}
---
# A new webhook needs a configuration of its own. cert-manager owns each one's CA field, so server-side apply cannot
# take one out of a list again, and a rollback would fail.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kube-vip-balancer-policy
  {{- include "webhookMarks" . | nindent 2 }}
webhooks:
  # It changes nothing, and is a mutating one so that it too comes before the admission policy.
  - name: validate-policy.kube-vip-balancer.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig: {{- include "clientConfig" (dict "root" . "path" "/validate-policy") | nindent 6 }}
    rules:
      - {apiGroups: [kube-vip-balancer.io], apiVersions: [v1alpha1], resources: [vippolicies], operations: [CREATE, UPDATE]}
    matchConditions: {{- include "specChanged" . | nindent 6 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kube-vip-balancer
  {{- include "webhookMarks" . | nindent 2 }}
webhooks:
  - name: validate-service.kube-vip-balancer.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig: {{- include "clientConfig" (dict "root" . "path" "/validate-service") | nindent 6 }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ include "ownNamespaces" . }}]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
    matchConditions: {{- include "annotationChanged" . | nindent 6 }}
  - name: gate-lease.kube-vip-balancer.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 1
    clientConfig: {{- include "clientConfig" (dict "root" . "path" "/gate-lease") | nindent 6 }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-node-lease, {{ include "ownNamespaces" . }}]}
    rules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: new-holder-of-a-service-lease
        expression: >-
          request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:kube-vip-balancer' &&
          has(object.spec.holderIdentity) && object.spec.holderIdentity != '' &&
          (oldObject == null || !has(oldObject.spec.holderIdentity) || oldObject.spec.holderIdentity != object.spec.holderIdentity) &&
          (request.name.startsWith('kubevip-') ||
          (has(object.metadata.labels) && 'kube-vip-balancer.io/managed' in object.metadata.labels))
