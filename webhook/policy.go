package webhook

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// judgePolicy refuses a VIPPolicy with a fault, and warns of one that names no node of this cluster.
func (v *validator) judgePolicy(_ context.Context, request admission.Request) (admission.Response, Reason) {
	var object v1alpha1.VIPPolicy
	// The API server's own check of the fields' types comes later, and says more.
	if v.decoder.Decode(request, &object) != nil {
		return admission.Allowed(""), unreadable
	}
	policy, faults := placement.ParseVIPPolicy(&object)
	var invalidFields field.ErrorList
	for _, fault := range faults {
		invalidFields = append(invalidFields, field.Invalid(field.NewPath(fault.Key), field.OmitValueType{}, fault.Message))
	}
	if len(invalidFields) > 0 {
		return refusal(v1alpha1.GroupVersion.WithKind("VIPPolicy").GroupKind(), object.Name, invalidFields), invalid
	}
	if !v.synced() {
		return admitWith(nil)
	}
	var warnings []string
	for _, note := range v.cluster.WhyUnmatched(policy.Priority) {
		warnings = append(warnings, "spec.priority: "+note)
	}
	if len(policy.Rules) > 0 && !v.cluster.AllowsAnyNode(policy.Rules) {
		warnings = append(warnings, fmt.Sprintf("spec.allowedNodes: no node has the labels %q, so the VIPs that this "+
			"policy matches will be down", policy.Rules[0].Text))
	}
	return admitWith(warnings)
}
