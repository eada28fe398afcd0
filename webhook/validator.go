package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	valid      Reason = "Valid"
	warned     Reason = "Warned"
	invalid    Reason = "Invalid"
	unreadable Reason = "Unreadable"
)

type validator struct {
	decoder admission.Decoder
	cluster *snapshot.Snapshot
	synced  func() bool
}

// refuse returns the reason valid, and the Service with the faults that it had before, unless it brings a new one.
func (v *validator) refuse(request admission.Request) (*corev1.Service, admission.Response, Reason) {
	var service, old corev1.Service
	err := v.decoder.Decode(request, &service)
	if len(request.OldObject.Raw) > 0 {
		err = errors.Join(err, v.decoder.DecodeRaw(request.OldObject, &old))
	}
	if err != nil {
		return nil, admission.Errored(http.StatusBadRequest, err), unreadable
	}
	service.Namespace = request.Namespace
	if service.DeletionTimestamp != nil {
		return &corev1.Service{}, admission.Allowed(""), valid
	}

	_, faults := placement.ParsePolicy(service.Annotations)
	var brought field.ErrorList
	var warnings []string
	for _, fault := range faults {
		if before, had := old.Annotations[fault.Key]; had && before == service.Annotations[fault.Key] {
			warnings = append(warnings, fault.String())
			continue
		}
		path := field.NewPath("metadata", "annotations").Key(fault.Key)
		brought = append(brought, field.Invalid(path, field.OmitValueType{}, fault.Message))
	}
	if len(brought) > 0 {
		return nil, refusal(schema.GroupKind{Kind: "Service"}, service.Name, brought), invalid
	}
	return &service, admission.Allowed("").WithWarnings(warnings...), valid
}

func refusal(kind schema.GroupKind, name string, faults field.ErrorList) admission.Response {
	response := admission.Denied("")
	response.Result = new(apierrors.NewInvalid(kind, name, faults).Status())
	return response
}

func admitWith(warnings []string) (admission.Response, Reason) {
	if len(warnings) > 0 {
		return admission.Allowed("").WithWarnings(warnings...), warned
	}
	return admission.Allowed(""), valid
}

func (v *validator) judgeFaults(_ context.Context, request admission.Request) (admission.Response, Reason) {
	_, response, reason := v.refuse(request)
	return response, reason
}

func (v *validator) judge(_ context.Context, request admission.Request) (admission.Response, Reason) {
	object, response, reason := v.refuse(request)
	if reason != valid {
		return response, reason
	}
	service, isLoadBalancer := v.cluster.Read(object), object.Spec.Type == corev1.ServiceTypeLoadBalancer
	warnings := append(response.Warnings,
		placement.Advice(object.Annotations, isLoadBalancer, len(service.Policies) > 0)...)
	if v.synced() && service.Own.Asks() {
		warnings = append(warnings, v.clusterAdvice(object, service)...)
	}
	return admitWith(warnings)
}

func (v *validator) clusterAdvice(object *corev1.Service, service *snapshot.Service) (advice []string) {
	priority := service.Own.Priority
	for _, note := range v.cluster.WhyUnmatched(priority) {
		advice = append(advice, placement.PriorityKey+": "+note)
	}
	if rules := service.Policy.Rules; len(service.Own.Rules) > 0 && !v.cluster.AllowsAnyNode(rules) {
		advice = append(advice, fmt.Sprintf("%s: no node meets %s, so the VIP will be down",
			placement.RequireKey, placement.DescribeRules(rules)))
	}
	for _, other := range v.cluster.Sharers(object) {
		if len(priority) > 0 && len(other.Own.Priority) > 0 && !slices.Equal(other.Own.Priority, priority) {
			return append(advice, fmt.Sprintf("%s: Service %s shares this VIP and has a different priority; "+
				"the older Service's applies to both", placement.PriorityKey, other.Name))
		}
	}
	return advice
}
