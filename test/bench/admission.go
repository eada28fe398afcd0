package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

type admissionFigures struct {
	plain, annotated times
	// plainCalls are the webhook calls for Services without our annotations.
	plainCalls float64
}

func (s *site) measureAdmission(ctx context.Context, f *figures) error {
	before, err := s.APIServerMetrics(ctx)
	if err != nil {
		return err
	}
	var warmUp times
	for i := range f.samples / 10 {
		if err := s.timeCreation(ctx, newService(i, ""), &warmUp); err != nil {
			return err
		}
	}
	after, err := s.APIServerMetrics(ctx)
	if err != nil {
		return err
	}
	f.admission.plainCalls, err = after.Growth(before, bed.WebhookCallsMetric)
	if err != nil {
		return err
	}
	for i := range f.samples {
		if err := s.timeCreation(ctx, newService(i, ""), &f.admission.plain); err != nil {
			return err
		}
		if err := s.timeCreation(ctx, newService(i, priority), &f.admission.annotated); err != nil {
			return err
		}
	}
	return nil
}

func newService(i int, priority string) *corev1.Service {
	spec := bed.ServiceSpec{Namespace: namespace, Name: fmt.Sprint("new-", i), VIP: address(2, 1), Priority: priority}
	return spec.Object()
}

// timeCreation deletes the Service again.
func (s *site) timeCreation(ctx context.Context, service *corev1.Service, into *times) error {
	if err := bed.Sleep(ctx, sampleSpacing); err != nil {
		return err
	}
	if err := into.add(func() error { return s.Client.Create(ctx, service) }); err != nil {
		return err
	}
	return s.Client.Delete(ctx, service)
}
