package integration

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// overwriteStatus does as a second load balancer controller does, such as k3s's ServiceLB.
func (s *scenario) overwriteStatus(name string, addresses ...string) {
	s.Helper()
	services := s.Clientset.CoreV1().Services(s.namespace)
	s.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		service, err := services.Get(s.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		service.Status.LoadBalancer.Ingress = nil
		for _, address := range addresses {
			ingress := corev1.LoadBalancerIngress{IP: address}
			service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress, ingress)
		}
		_, err = services.UpdateStatus(s.Context(), service, metav1.UpdateOptions{FieldManager: "k3s"})
		return err
	}))
}

func (s *scenario) nodeAddresses() (addresses []string) {
	s.Helper()
	for _, name := range allNodes {
		node, err := s.Clientset.CoreV1().Nodes().Get(s.Context(), s.name(name), metav1.GetOptions{})
		s.Must(err)
		addresses = append(addresses, node.Status.Addresses[0].Address)
	}
	return addresses
}

func survivesAnotherWriter(kubeVip bed.KubeVIPSpec) func(*scenario) {
	return func(s *scenario) {
		s.kubeVip(kubeVip)
		s.addWeb()
		s.answeredBy("web", "n3")
		holders := s.watchHolders("web")
		s.overwriteStatus("web", s.nodeAddresses()...)
		s.finds("StatusOverwritten", "k3s", "--disable=servicelb")
		s.Must(bedtest.Equal("holders", holders(), "[n3]"))
		s.setReady("web-n3", false)
		s.answeredBy("web", "n2")
	}
}

var overwrittenWithAgents = scenarios{
	"another controller writes the status":                     survivesAnotherWriter(bed.KubeVIPSpec{}),
	"another controller writes the status of a stock kube-vip": survivesAnotherWriter(stock),
	"an address that a Service asks for is not left fenced": func(s *scenario) {
		s.kubeVip(stock)
		s.addPods("web", allNodes...)
		s.addService(bed.ServiceSpec{})
		s.hasStatus("web")
		s.overwriteStatus("web", s.nodeAddresses()...)
		// This is what the last release made of such a Service.
		fence := &v1alpha1.VIPAssignment{
			ObjectMeta: metav1.ObjectMeta{Name: s.vips["web"]},
			Spec: v1alpha1.VIPAssignmentSpec{
				Addresses: []string{s.vips["web"]}, Services: []v1alpha1.ServiceReference{}, Epoch: 2,
				AnnouncedBy: v1alpha1.Agent,
			},
			Status: v1alpha1.VIPAssignmentStatus{Conditions: []metav1.Condition{{
				Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: "Unheld", LastTransitionTime: metav1.Now(),
			}}},
		}
		s.Must(s.Client.Create(s.Context(), fence))
		s.Eventually(func() error {
			if a, err := s.Assignment(s.Context(), s.vips["web"]); err == nil {
				return fmt.Errorf("the address is still fenced: %+v", a.Spec)
			}
			return s.isOn("web", "n1")()
		})
	},
}
