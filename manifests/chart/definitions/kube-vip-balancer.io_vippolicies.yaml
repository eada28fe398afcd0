---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: vippolicies.kube-vip-balancer.io
spec:
  group: kube-vip-balancer.io
  names:
    kind: VIPPolicy
    listKind: VIPPolicyList
    plural: vippolicies
    shortNames:
    - vipp
    singular: vippolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .spec.priority
      name: Priority
      type: string
    - jsonPath: .spec.spread
      name: Spread
      type: string
    - jsonPath: .status.services
      name: Services
      type: integer
    - jsonPath: .status.withoutNode
      name: Without node
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          VIPPolicy has the VIPs of the Services that it matches placed, and sets defaults and a hard rule for them.
          Nothing of it is written into a Service.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              VIPPolicySpec has a hard rule, which adds to all others, and soft values. Each of those comes from the Service's
              own annotation, else from the heaviest policy that has one, else from the first such policy by name.
            properties:
              allowedNodes:
                description: 'AllowedNodes is a hard rule: no other node answers for
                  the VIPs, even if they are then down.'
                nullable: true
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'the selector is empty: write labels, or leave it out to
                    select all'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || has(self.matchLabels)
                    && size(self.matchLabels) > 0 || has(self.matchExpressions) &&
                    size(self.matchExpressions) > 0
                - message: 'a label''s value is empty: write one, or use matchExpressions
                    with the operator Exists or DoesNotExist'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchExpressions)
                    || self.matchExpressions.all(e, !has(e.values) || e.values !=
                    [''] || e.key.startsWith('node-role.kubernetes.io/'))
                - message: 'a label''s value is empty: write one, or use matchExpressions
                    with the operator Exists or DoesNotExist'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchLabels)
                    || self.matchLabels.all(key, self.matchLabels[key] != '' || key.startsWith('node-role.kubernetes.io/'))
              failback:
                description: Failback is "immediate", "manual", or a delay such as
                  "30s". If nothing sets one, it is 10s.
                type: string
              match:
                description: Match chooses the Services. All of its parts must hold.
                  If it is left out, it is every Service of kube-vip's.
                nullable: true
                properties:
                  addresses:
                    description: Addresses are IP addresses, subnets, or ranges as
                      in "10.0.0.5-10.0.0.9". A Service must have an address in one.
                    items:
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-validations:
                    - message: 'the list is empty: write addresses, or leave it out
                        to match every address'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || size(self)
                        > 0
                  namespaceSelector:
                    description: NamespaceSelector goes by the labels of the Service's
                      namespace.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: 'the selector is empty: write labels, or leave it out
                        to select all'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || has(self.matchLabels)
                        && size(self.matchLabels) > 0 || has(self.matchExpressions)
                        && size(self.matchExpressions) > 0
                    - message: 'a label''s value is empty: write one, or use matchExpressions
                        with the operator Exists or DoesNotExist'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchExpressions)
                        || self.matchExpressions.all(e, !has(e.values) || e.values
                        != [''] || e.key.startsWith('node-role.kubernetes.io/'))
                  serviceSelector:
                    description: ServiceSelector goes by the Service's own labels,
                      which its owner can change.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: 'the selector is empty: write labels, or leave it out
                        to select all'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || has(self.matchLabels)
                        && size(self.matchLabels) > 0 || has(self.matchExpressions)
                        && size(self.matchExpressions) > 0
                    - message: 'a label''s value is empty: write one, or use matchExpressions
                        with the operator Exists or DoesNotExist'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchExpressions)
                        || self.matchExpressions.all(e, !has(e.values) || e.values
                        != [''] || e.key.startsWith('node-role.kubernetes.io/'))
                type: object
                x-kubernetes-validations:
                - message: 'it is empty: write addresses or a selector, or leave it
                    out to match every Service'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || size(dyn(self))
                    > 0
                - message: 'addresses or a selector is null: write it, or leave it
                    out to select all'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || size(dyn(self))
                    == [has(self.addresses), has(self.namespaceSelector), has(self.serviceSelector)].filter(isSet,
                    isSet).size()
              priority:
                description: Priority is written as kubeVipBalancePriority is. If
                  nothing sets one, it is "*".
                type: string
              spread:
                description: Spread names a group, across namespaces and policies,
                  whose VIPs are evened out over nodes of equal rank.
                type: string
              weight:
                description: Weight decides between policies that set the same value.
                  The default is 0.
                format: int32
                type: integer
            type: object
            x-kubernetes-validations:
            - message: 'match or allowedNodes is null: write it, or leave it out to
                select all'
              optionalOldSelf: true
              rule: oldSelf.hasValue() && oldSelf.value() == self || size(dyn(self))
                == [has(self.weight), has(self.match), has(self.priority), has(self.failback),
                has(self.spread), has(self.allowedNodes)].filter(isSet, isSet).size()
          status:
            description: VIPPolicyStatus says what a VIPPolicy applies to.
            properties:
              conditions:
                description: Conditions has Valid.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              services:
                description: Services is how many of kube-vip's Services it matches.
                format: int32
                type: integer
              withoutNode:
                description: WithoutNode is how many of those have their VIP on no
                  node.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
