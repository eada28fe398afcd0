//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func (s *site) controlPlaneVIP() netip.Addr { return vipAddress(s.number, firstSpare+2) }

// servesControlPlane has the same kube-vip serve the API server's address, on the same interface.
func servesControlPlane(ctx context.Context, s *site) error {
	return errors.Join(kubeVIPHas("cp_enable", "true")(ctx, s), kubeVIPHas("cp_namespace", "kube-system")(ctx, s),
		kubeVIPHas("vip_leaderelection", "true")(ctx, s), kubeVIPHas("address", s.controlPlaneVIP().String())(ctx, s))
}

// ingressOnControlPlaneVIP gives that address to a Service too, which asks for it to be elsewhere.
func ingressOnControlPlaneVIP(ctx context.Context, s *site) error {
	s.watchBystander(ctx, s.controlPlaneVIP(), n1)
	_, err := s.bed.AddService(ctx, bed.ServiceSpec{
		Namespace: s.namespace, Name: "ingress", VIP: s.controlPlaneVIP().String(), Priority: priority,
		App: s.services[0].name,
	})
	return err
}

func byLoadBalancerIP(_ context.Context, s *site) error {
	s.editService = func(service *corev1.Service) {
		service.Spec.LoadBalancerIP = service.Annotations[standin.AddressesAnnotation]
		delete(service.Annotations, standin.AddressesAnnotation)
	}
	return nil
}

// readdressed gives the first Service another address, and waits until nobody answers for the old one.
func readdressed(ctx context.Context, s *site) error {
	first, vip := s.services[0], vipAddress(s.number, firstSpare+3)
	old := first.vips[0]
	first.vips = []netip.Addr{vip}
	s.vips = append([]netip.Addr{vip}, s.vips[1:]...)
	s.recorder.forget(vip)
	s.prober.watch(ctx, vip)
	go s.holdConnection(ctx, vip)
	err := s.bed.UpdateService(ctx, s.namespace, first.name, func(service *corev1.Service) {
		service.Spec.LoadBalancerIP = vip.String()
	})
	if err := errors.Join(err, s.ask(ctx, first.vips), s.awaitRestOnN3(ctx)); err != nil {
		return err
	}
	return s.awaitUnanswered(ctx, old)
}

func (s *site) awaitUnanswered(ctx context.Context, old netip.Addr) error {
	return bed.Until(ctx, s.settleTimeout(), func() error {
		if holders := s.recorder.holders(old); len(holders) > 0 {
			return fmt.Errorf("%v still answer for the old address %s", holders, old)
		}
		return nil
	})
}

// recreated deletes the Services and creates them again. The test bed has no garbage collector for their slices.
func recreated(ctx context.Context, s *site) error {
	for _, of := range s.services {
		object := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: of.name}}
		err := errors.Join(s.bed.Client.Delete(ctx, object), s.bed.Client.DeleteAllOf(ctx, &discoveryv1.EndpointSlice{},
			client.InNamespace(s.namespace), client.MatchingLabels{discoveryv1.LabelServiceName: of.name}))
		if err := errors.Join(err, s.awaitUnanswered(ctx, of.vips[0]), s.createService(ctx, of)); err != nil {
			return err
		}
	}
	return s.awaitRestOnN3(ctx)
}

// withoutEndpoints makes the Services like those of a gateway that the data plane itself serves.
func withoutEndpoints(_ context.Context, s *site) error {
	s.editService = func(service *corev1.Service) {
		service.Annotations["kube-vip.io/allow-reconcile-without-endpoints"] = "true"
		// kube-vip still waits for an EndpointSlice, if an empty one.
		service.Spec.Selector = map[string]string{"app": "none"}
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	}
	return nil
}

// podsLeaveN1 makes the leader drop the addresses, which the holder must go on serving.
func podsLeaveN1(ctx context.Context, s *site) error {
	err := s.staggered(ctx, 0, func(of *service) error {
		s.setServing(of, n1, false)
		return s.bed.DeletePod(ctx, s.namespace, of.podOn(n1))
	})
	return errors.Join(err, bed.Throughout(ctx, restTime, func() error { return s.checkServedBy([]string{n3}) }))
}
