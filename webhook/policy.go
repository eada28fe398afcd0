package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// judgePolicy refuses a VIPPolicy that has a fault or would leave a VIP no node. It warns of one that names no node of
// this cluster.
func (v *validator) judgePolicy(_ context.Context, request admission.Request) (admission.Response, Reason) {
	// The API server's own check of the fields' types comes later, and says more.
	hasWrongType := json.Unmarshal(request.Object.Raw, &v1alpha1.StrictVIPPolicy{}) != nil
	var object v1alpha1.VIPPolicy
	if hasWrongType || v.decoder.Decode(request, &object) != nil {
		return admission.Allowed(""), unreadable
	}
	policy, faults := placement.ParseVIPPolicy(&object)
	if len(faults) == 0 && v.synced() {
		faults = v.findStranded(policy)
	}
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

// findStranded catches a mistyped hard rule before it takes VIPs off the network.
func (v *validator) findStranded(policy *placement.VIPPolicy) []placement.Fault {
	service := v.cluster.Stranded(policy)
	if service == nil {
		return nil
	}
	return []placement.Fault{{Key: "spec.allowedNodes", Message: fmt.Sprintf("with %q no node could have the VIP of %s, "+
		"so it would go down: correct the rule, or label a node first", policy.Rules[0].Text, service.Key)}}
}
