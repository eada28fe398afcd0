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

func (v *validator) judge(_ context.Context, request admission.Request) (admission.Response, Reason) {
	var service, old corev1.Service
	err := v.decoder.Decode(request, &service)
	if len(request.OldObject.Raw) > 0 {
		err = errors.Join(err, v.decoder.DecodeRaw(request.OldObject, &old))
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err), unreadable
	}
	if service.DeletionTimestamp != nil {
		return admission.Allowed(""), valid
	}
	service.Namespace = request.Namespace

	policy, faults := placement.ParsePolicy(service.Annotations)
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
		status := apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, service.Name, brought).Status()
		response := admission.Denied("")
		response.Result = &status
		return response, invalid
	}

	isLoadBalancer := service.Spec.Type == corev1.ServiceTypeLoadBalancer
	warnings = append(warnings, placement.Advice(service.Annotations, isLoadBalancer)...)
	if v.synced() && len(policy.Priority) > 0 {
		warnings = append(warnings, v.clusterAdvice(&service, policy.Priority)...)
	}
	if len(warnings) > 0 {
		return admission.Allowed("").WithWarnings(warnings...), warned
	}
	return admission.Allowed(""), valid
}

func (v *validator) clusterAdvice(service *corev1.Service, priority placement.Priority) []string {
	var advice []string
	for _, note := range v.cluster.WhyUnmatched(priority) {
		advice = append(advice, placement.PriorityKey+": "+note)
	}
	for _, other := range v.cluster.Sharers(service) {
		if len(other.Policy.Priority) > 0 && !slices.Equal(other.Policy.Priority, priority) {
			return append(advice, fmt.Sprintf("%s: Service %s shares this VIP and has a different priority; "+
				"the older Service's applies to both", placement.PriorityKey, other.Name))
		}
	}
	return advice
}
