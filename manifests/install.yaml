apiVersion: v1
kind: Namespace
metadata:
  name: kube-vip-balancer
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-vip-balancer
  namespace: kube-vip-balancer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-vip-balancer
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # patch: to correct kube-vip.io/vipHost.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, patch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To check who asks for the metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-vip-balancer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-vip-balancer
subjects:
  - kind: ServiceAccount
    name: kube-vip-balancer
    namespace: kube-vip-balancer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-vip-balancer
  namespace: kube-vip-balancer
rules:
  # Leader election, and the Lease that holds the balancer's state.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-vip-balancer
  namespace: kube-vip-balancer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-vip-balancer
subjects:
  - kind: ServiceAccount
    name: kube-vip-balancer
    namespace: kube-vip-balancer
---
apiVersion: v1
kind: Service
metadata:
  name: kube-vip-balancer-webhook
  namespace: kube-vip-balancer
spec:
  selector:
    app.kubernetes.io/name: kube-vip-balancer
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kube-vip-balancer
webhooks:
  - name: default-service.kube-vip-balancer.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {namespace: kube-vip-balancer, name: kube-vip-balancer-webhook, path: /default-service}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-vip-balancer]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE]}
    matchConditions:
      - name: has-priority
        expression: has(object.metadata.annotations) && 'kubeVipBalancePriority' in object.metadata.annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kube-vip-balancer
webhooks:
  - name: validate-service.kube-vip-balancer.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: kube-vip-balancer, name: kube-vip-balancer-webhook, path: /validate-service}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-vip-balancer]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
      - name: our-annotation-added-or-changed
        expression: >-
          has(object.metadata.annotations) && object.metadata.annotations.exists(key,
          key.matches('(?i)^(kube-vip[.]io/)?kube[-_.]?vip[-_.]?bal[^/]*$') &&
          (oldObject == null || !has(oldObject.metadata.annotations) || !(key in oldObject.metadata.annotations) ||
          oldObject.metadata.annotations[key] != object.metadata.annotations[key]))
  - name: gate-lease.kube-vip-balancer.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 1
    clientConfig:
      service: {namespace: kube-vip-balancer, name: kube-vip-balancer-webhook, path: /gate-lease}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-node-lease, kube-vip-balancer]}
    rules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: new-holder-of-a-service-lease
        expression: >-
          request.userInfo.username != 'system:serviceaccount:kube-vip-balancer:kube-vip-balancer' &&
          has(object.spec.holderIdentity) && object.spec.holderIdentity != '' &&
          (oldObject == null || !has(oldObject.spec.holderIdentity) || oldObject.spec.holderIdentity != object.spec.holderIdentity) &&
          (request.name.startsWith('kubevip-') ||
          (has(object.metadata.labels) && 'kube-vip-balancer.io/managed' in object.metadata.labels))
