# A remediator's two kinds, one template, and the healer's right to use them. No controller acts on them.
# It goes with bed.RemediationConfig in the healer's config.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: reboottemplates.remediation.example.com}
spec:
  group: remediation.example.com
  scope: Namespaced
  names: {kind: RebootTemplate, plural: reboottemplates}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: reboots.remediation.example.com}
spec:
  group: remediation.example.com
  scope: Namespaced
  names: {kind: Reboot, plural: reboots}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: remediation, namespace: default}
rules:
  - {apiGroups: [remediation.example.com], resources: [reboottemplates], verbs: [get]}
  - {apiGroups: [remediation.example.com], resources: [reboots], verbs: [get, list, create, delete]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [metal3remediationtemplates], verbs: [get]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [metal3remediations], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: remediation, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: remediation}
subjects:
  - {kind: ServiceAccount, name: kube-vip-balancer-healer, namespace: kube-vip-balancer}
---
apiVersion: remediation.example.com/v1
kind: RebootTemplate
metadata: {name: reboot, namespace: default}
spec:
  template:
    spec: {strategy: PowerCycle, retries: 3}
