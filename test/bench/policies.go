package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	policyCount = 100
	// editSpacing lets all that follows from an edit pass, the policy's status included.
	editSpacing = 2 * time.Second
	policyEdits = 10
)

// policyFor matches a hundredth of the Services, and has a hard rule that every node meets.
func (s *site) policyFor(number, edit int) *v1alpha1.VIPPolicy {
	var apps []string
	for i := number; i < s.services; i += policyCount {
		apps = append(apps, serviceName(i))
	}
	in := func(key string, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: key, Operator: metav1.LabelSelectorOpIn, Values: values},
		}}
	}
	policy := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("policy-", number)}}
	for key := range newService(0, "").Spec.Selector {
		policy.Spec.Match.ServiceSelector = in(key, apps...)
	}
	policy.Spec.AllowedNodes = in(corev1.LabelHostname, first, second, third, fmt.Sprint("edit-", edit))
	return policy
}

func runPolicies(ctx context.Context, o options) error {
	s, err := newSite(ctx, o.services, roundFor(o.services))
	if err != nil {
		return err
	}
	defer s.stop()
	f, v := figures{options: o}, verdicts{}
	add := func(ctx context.Context, i int) error { return s.Client.Create(ctx, s.policyFor(i, 0)) }
	err = s.runSteps(ctx, []step{
		{"the start", true, func(ctx context.Context) error {
			return cmp.Or(inParallel(ctx, policyCount, add), s.startProduct(ctx, "--leader-elect"))
		}},
		{"admission", true, func(ctx context.Context) error { return s.measureAdmission(ctx, &f) }},
		{"the product at rest", true, func(ctx context.Context) error { return s.measureRest(ctx, &f) }},
		{"edits of a policy", true, func(ctx context.Context) error { return s.measureEdits(ctx, &v) }},
	})
	if err != nil {
		return err
	}
	fmt.Printf("Service created, ms: %v with a priority, %v without\n", f.admission.annotated, f.admission.plain)
	v.check("Creation with a priority over one without", f.admission.annotated.median()/f.admission.plain.median(), 2)
	v.check("Webhook calls for plain Services", f.admission.plainCalls, 0)
	v.check("Requests at rest", f.rest.requests, 0)
	return v.print(os.Stdout)
}

func (s *site) measureEdits(ctx context.Context, v *verdicts) error {
	before, err := s.balancer.Metrics(ctx)
	for edit := 1; edit <= policyEdits && err == nil; edit++ {
		err = cmp.Or(s.Client.Patch(ctx, s.policyFor(edit, edit), client.Merge), bed.Sleep(ctx, editSpacing))
	}
	after, afterErr := s.balancer.Metrics(ctx)
	if err := errors.Join(err, afterErr); err != nil {
		return err
	}
	looks, looksErr := after.Growth(before, "controller_runtime_reconcile_total", "controller", "leases")
	writes, writesErr := after.Growth(before, requestsMetric, "method", http.MethodPatch)
	matched := float64(s.services / policyCount)
	fmt.Printf("An edit of a policy that matches %.0f of %d Services: %.1f looks at a Lease, %.1f writes\n",
		matched, s.services, looks/policyEdits, writes/policyEdits)
	// One look finds the change, and one the write that notes it. A renewal in between costs another.
	v.check("Looks at a Lease for each Service that an edited policy matches", looks/policyEdits/matched, 3)
	return errors.Join(looksErr, writesErr)
}
