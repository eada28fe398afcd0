//nolint:lll // a marker cannot be broken into lines
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The rules in this file refuse the blanks that blanks.go describes.
//
//   - Each rule passes a value that has not changed. Kubernetes 1.30 would otherwise refuse to write the status of a
//     stored policy that breaks the rule.
//   - A field is nullable only so that the API server does not drop its null before the rules run. To has() a null is
//     absent, but size() counts it. So the two rules that count must list every field of their type.

// ConditionValid is true while every field of a VIPPolicy parses.
const ConditionValid = "Valid"

// VIPPolicy has the VIPs of the Services that it matches placed, and sets defaults and a hard rule for them.
// Nothing of it is written into a Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=vipp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=`.spec.weight`
// +kubebuilder:printcolumn:name=Priority,type=string,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name=Spread,type=string,JSONPath=`.spec.spread`
// +kubebuilder:printcolumn:name=Services,type=integer,JSONPath=`.status.services`
// +kubebuilder:printcolumn:name=Without node,type=integer,JSONPath=`.status.withoutNode`
// +kubebuilder:printcolumn:name=Valid,type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type VIPPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   VIPPolicySpec   `json:"spec,omitempty"`
	Status VIPPolicyStatus `json:"status,omitempty,omitzero"`

	// Faults are the blanks and the unreadable values that decoding has found. They are not stored.
	Faults []FieldFault `json:"-"`
}

// VIPPolicySpec has a hard rule, which adds to all others, and soft values. Each of those comes from the Service's
// own annotation, else from the heaviest policy that has one, else from the first such policy by name.
//
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || size(dyn(self)) == [has(self.weight), has(self.match), has(self.priority), has(self.failback), has(self.spread), has(self.allowedNodes)].filter(isSet, isSet).size()",message="match or allowedNodes is null: write it, or leave it out to select all"
type VIPPolicySpec struct {
	// Weight decides between policies that set the same value. The default is 0.
	Weight int32 `json:"weight,omitempty"`
	// Match chooses the Services. All of its parts must hold. If it is left out, it is every Service of kube-vip's.
	// +nullable
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || size(dyn(self)) > 0",message="it is empty: write addresses or a selector, or leave it out to match every Service"
	Match VIPPolicyMatch `json:"match,omitempty,omitzero"`
	// Priority is written as kubeVipBalancePriority is. If nothing sets one, it is "*".
	Priority string `json:"priority,omitempty"`
	// Failback is "immediate", "manual", or a delay such as "30s". If nothing sets one, it is 10s.
	Failback string `json:"failback,omitempty"`
	// Spread names a group, across namespaces and policies, whose VIPs are evened out over nodes of equal rank.
	Spread string `json:"spread,omitempty"`
	// AllowedNodes is a hard rule: no other node answers for the VIPs, even if they are then down.
	// +nullable
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="the selector is empty: write labels, or leave it out to select all"
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchExpressions) || self.matchExpressions.all(e, !has(e.values) || e.values != [''] || e.key.startsWith('node-role.kubernetes.io/'))",message="a label's value is empty: write one, or use matchExpressions with the operator Exists or DoesNotExist"
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchLabels) || self.matchLabels.all(key, self.matchLabels[key] != '' || key.startsWith('node-role.kubernetes.io/'))",message="a label's value is empty: write one, or use matchExpressions with the operator Exists or DoesNotExist"
	AllowedNodes *metav1.LabelSelector `json:"allowedNodes,omitempty"`
}

// VIPPolicyMatch chooses Services.
//
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || size(dyn(self)) == [has(self.addresses), has(self.namespaceSelector), has(self.serviceSelector)].filter(isSet, isSet).size()",message="addresses or a selector is null: write it, or leave it out to select all"
type VIPPolicyMatch struct {
	// Addresses are IP addresses, subnets, or ranges as in "10.0.0.5-10.0.0.9". A Service must have an address in one.
	// +kubebuilder:validation:MaxItems=256
	// +nullable
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || size(self) > 0",message="the list is empty: write addresses, or leave it out to match every address"
	Addresses []string `json:"addresses,omitempty"`
	// NamespaceSelector goes by the labels of the Service's namespace.
	// +nullable
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="the selector is empty: write labels, or leave it out to select all"
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchExpressions) || self.matchExpressions.all(e, !has(e.values) || e.values != [''] || e.key.startsWith('node-role.kubernetes.io/'))",message="a label's value is empty: write one, or use matchExpressions with the operator Exists or DoesNotExist"
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// ServiceSelector goes by the Service's own labels, which its owner can change.
	// +nullable
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="the selector is empty: write labels, or leave it out to select all"
	// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() && oldSelf.value() == self || !has(self.matchExpressions) || self.matchExpressions.all(e, !has(e.values) || e.values != [''] || e.key.startsWith('node-role.kubernetes.io/'))",message="a label's value is empty: write one, or use matchExpressions with the operator Exists or DoesNotExist"
	ServiceSelector *metav1.LabelSelector `json:"serviceSelector,omitempty"`
}

// VIPPolicyStatus says what a VIPPolicy applies to.
type VIPPolicyStatus struct {
	// Services is how many of kube-vip's Services it matches.
	// +optional
	Services int32 `json:"services"`
	// WithoutNode is how many of those have their VIP on no node.
	// +optional
	WithoutNode int32 `json:"withoutNode"`
	// Conditions has Valid.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// VIPPolicyList is a list of VIPPolicies.
//
// +kubebuilder:object:root=true
type VIPPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VIPPolicy `json:"items"`
}
