{{- /* The holder's agent would announce an address that is added by hand, even another node's, and the others would fence it. */}}
{{- include "admissionPolicy" (dict "name" "kube-vip-balancer-assignments" "marks" (include "marks" .)) }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [kube-vip-balancer.io], apiVersions: [v1alpha1], resources: [vipassignments], operations: [UPDATE]}
  matchConditions:
    - name: not-the-balancer
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:kube-vip-balancer'
  validations:
    - expression: object.spec.addresses.all(address, address in oldObject.spec.addresses)
      message: "only the balancer may add an address to a VIPAssignment: ask for it in the Service instead"
      reason: Forbidden
