// Package v1alpha1 has the custom resources of kube-vip-balancer. Run "make generate" after a change.
//
// +kubebuilder:object:generate=true
// +groupName=kube-vip-balancer.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of every kind here.
var GroupVersion = schema.GroupVersion{Group: "kube-vip-balancer.io", Version: "v1alpha1"}

// AddToScheme registers the kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &VIPAssignment{}, &VIPAssignmentList{}, &VIPPolicy{}, &VIPPolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
