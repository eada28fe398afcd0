package integration

import (
	"errors"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

var endpointsWithoutAgents = scenarios{
	"addresses that are published but not ready": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.addPods("web", "n3")
		s.setReady("web-n3", false)
		service := s.object(bed.ServiceSpec{Priority: "n3"})
		service.Spec.PublishNotReadyAddresses = true
		s.Must(s.Client.Create(s.Context(), service))
		s.Eventually(func() error {
			all, err := s.Clientset.DiscoveryV1().EndpointSlices(s.namespace).List(s.Context(), metav1.ListOptions{})
			return errors.Join(err,
				bedtest.Equal("it is published", len(all.Items) > 0 && len(all.Items[0].Endpoints) > 0, true))
		})
		s.run("status"+s.in, 0, "cannot be placed until the Service has a ready pod")
	},
	"a slice that does not say serving": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.addSlice("a", "n3", nil)
		s.addServiceWithoutSelector()
		s.reports("status"+s.in, "until its EndpointSlice says serving: true")
	},
	"only the last slice counts, and a deletion ends the election": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		first := s.addSlice("a", "n3", new(true))
		s.addSlice("b", "n2", new(true))
		s.addServiceWithoutSelector()
		s.settlesOn("web", "n2")
		s.hasStatus("web")
		s.run("explain web"+s.in, 0, "1 n2 Chosen")
		s.Must(bedtest.Differs(nil, s.notes("web", "FailedPickup")))
		holders := s.watchHolders("web")
		s.Must(s.Client.Delete(s.Context(), first))
		s.Eventually(func() error { return bedtest.Equal("holders", holders(), "[n2][][n2]") })
	},
}

func (s *scenario) addServiceWithoutSelector() {
	service := s.object(bed.ServiceSpec{Priority: "n3, n2, n1", Annotations: pairs(failback, "immediate")})
	service.Spec.Selector = nil
	s.Must(s.Client.Create(s.Context(), service))
}

func (s *scenario) addSlice(name, node string, serving *bool) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name,
			Labels: pairs(discoveryv1.LabelServiceName, "web")},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints: []discoveryv1.Endpoint{{
			Addresses: []string{newAddress()}, NodeName: new(s.name(node)),
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: serving},
		}},
	}
	s.Must(s.Client.Create(s.Context(), slice))
	return slice
}
