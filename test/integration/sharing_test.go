package integration

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const clusterPolicy = corev1.ServiceExternalTrafficPolicyCluster

var sharingWithAgents = scenarios{
	"TCP and UDP on one address": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		movesAsOne(s)
	},
	"TCP and UDP on one address of a stock kube-vip": func(s *scenario) {
		s.kubeVip(stock)
		movesAsOne(s)
	},
	"one address and one Lease in one apply": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.applyPair()
		s.answeredBy("web", "n3")
		s.annotate("web", priority, s.name("n2"))
		s.answeredBy("web", "n2")
		s.Throughout(timings.RenewDeadline, s.isOn("web", "n2"))
	},
	"one address that is already on two nodes": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.splitPair()
		s.paste(s.finds("SharedAddress", "once the oldest Service has a priority"))
		s.Eventually(func() error { return bedtest.Equal("nodes that answer", len(s.segment.Holders(s.vips["web"])), 1) })
		s.annotate("web", priority, s.name("n3"))
		s.answeredBy("web", "n3")
		s.isHealthy()
	},
	"one port in two namespaces": func(s *scenario) {
		guest := s.shareWithAnotherNamespace(corev1.ServiceExternalTrafficPolicyLocal)
		s.getsEvent("web", "AddressConflict", "/zone both have port 80/TCP")
		guest.getsEvent("zone", "AddressConflict", s.namespace+"/web and ")
		s.finds("AddressConflict", "both have port 80/TCP", "another port")
	},
	"one address in two namespaces": func(s *scenario) {
		guest := s.shareWithAnotherNamespace(corev1.ServiceExternalTrafficPolicyLocal)
		s.answeredBy("web", "n3")
		s.setReady("web-n3", false)
		s.answeredBy("web", "n2")
		s.reports("status -n "+guest.namespace, "n2 n2 Fallback")
		s.setReady("web-n3", true)
		s.answeredBy("web", "n3")
		s.run("drain n3 --vips-only", 0, "z/zone moves to n2", "z/zone has been announced by n2")
		s.Must(s.isOn("web", "n2")())
	},
}

var sharingWithoutAgents = scenarios{
	"the Leases of one address are not gathered on one node": func(s *scenario) {
		for _, node := range s.nodes {
			s.Must(node.AddKubeVIPPod(s.Context(), bed.KubeVIPSpec{Namespace: s.namespace}))
		}
		s.addWeb()
		s.admits("kubevip-web", "n3")
		s.addUDP()
		s.admits("kubevip-web", "n1 n2 n3")
		s.admits("kubevip-xdns", "n1 n2 n3")
	},
	"one address and one Lease in one apply": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{}, "n1")
		s.applyPair(func() {
			s.Eventually(s.isOn("web", "n1"))
			s.kubeVip(bed.KubeVIPSpec{}, "n2", "n3")
			// Long enough for a renewal, at which a handover could begin.
			s.Throughout(2*timings.RetryPeriod, s.isOn("web", "n1"))
		})
		s.Throughout(calm, s.isOn("web", "n1"))
		s.getsEvent("web", "SharedAddress", "stays on n1")
		s.run("drain n1 --vips-only --dry-run", 0, "stays: it is shared")
	},
	"one address on two nodes under policy Local": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.splitPair()
		s.annotate("web", priority, "*")
		s.reports("status"+s.in, "web "+s.vips["web"]+" n1 n1 TwoNodes", "xdns "+s.vips["web"]+" n2 n1 TwoNodes")
		cure := s.finds("SharedAddress", "merge the Services")
		s.Must(bedtest.Equal("it recommends a Lease name", strings.Contains(cure, leaseName), false))
	},
	"one address on two nodes under policy Cluster": func(s *scenario) {
		spec := s.inDaemonSet(bed.KubeVIPSpec{})
		s.kubeVip(spec)
		s.splitPair()
		for _, name := range []string{"web", "xdns"} {
			s.edit(name, func(service *corev1.Service) { service.Spec.ExternalTrafficPolicy = clusterPolicy })
		}
		s.paste(s.finds("SharedAddress", leaseName))
		s.Must(bedtest.Equal("restarts", len(s.template().Annotations), 1))
		s.rollOut(spec)
		s.Eventually(func() error { return bedtest.Equal("nodes that answer", len(s.segment.Holders(s.vips["web"])), 1) })
		s.isHealthy()
	},
	"one address in two namespaces": func(s *scenario) {
		guest := s.shareWithAnotherNamespace(clusterPolicy)
		s.Eventually(guest.holderIs("zone", "n3"))
		s.annotate("web", priority, s.name("n2, n3"))
		s.getsEvent("web", "SharedAddress", "stays on n3")
		s.Throughout(3*time.Second, s.holderIs("web", "n3"))
	},
	"a UPnP gateway's address is not shared": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{Gateway: netip.MustParseAddr("203.0.113.1")})
		s.addPods("web", allNodes...)
		for _, name := range []string{"web", "other"} {
			service := s.object(bed.ServiceSpec{
				Name: name, App: "web", Priority: "n3", Annotations: pairs(standin.UPnPAnnotation, "true"),
			})
			service.Spec.LoadBalancerIP = s.vips[name]
			delete(service.Annotations, standin.AddressesAnnotation)
			s.Must(s.Client.Create(s.Context(), service))
			s.settlesOn(name, "n3")
			s.hasStatus(name)
		}
		s.annotate("web", priority, s.name("n2"))
		s.settlesOn("web", "n2")
		s.Must(s.isOn("other", "n3")())
	},
}

// movesAsOne has the second Service arrive once the first has been placed.
func movesAsOne(s *scenario) {
	s.addWeb(failback, "manual")
	s.answeredBy("web", "n3")
	s.addUDP()
	s.hasStatus("xdns")
	s.isHealthy()
	s.setReady("web-n3", false)
	s.answeredBy("web", "n2")
	s.setReady("web-n3", true)
	s.reports("status"+s.in, "web "+s.vips["web"]+" n2 n3 FailbackHeld", "xdns "+s.vips["web"]+" n2 n3 FailbackHeld")
	s.run("failback xdns"+s.in, 0, "has moved from n2 to n3")
	s.run("drain n3 --vips-only", 0, "xdns has been announced by n2")
	s.Must(s.isOn("web", "n2")())
	s.tookPath("web", "n3 n2 n3 n2")
}

// addUDP shares the address of web. Its name sorts later, since Services of one age go by name.
func (s *scenario) addUDP() {
	service := s.object(bed.ServiceSpec{Name: "xdns", App: "web", VIP: s.vips["web"]})
	service.Spec.Ports[0].Protocol = corev1.ProtocolUDP
	s.Must(s.Client.Create(s.Context(), service))
}

// applyPair creates two Services that have one address and one Lease.
func (s *scenario) applyPair(between ...func()) {
	s.addPods("web", allNodes...)
	spec := bed.ServiceSpec{
		App: "web", VIP: newAddress(), Priority: "n3, n2, n1", Policy: clusterPolicy,
		Annotations: pairs(leaseName, "pair", failback, "immediate"),
	}
	s.addService(spec)
	for _, step := range between {
		step()
	}
	spec.Name, spec.Priority, spec.Annotations = "xdns", "", pairs(leaseName, "pair")
	s.addService(spec)
}

// splitPair has kube-vip alone put one address on n1 and n2. Then every node gets a pod of both Services.
func (s *scenario) splitPair() {
	s.addPods("web", "n1")
	s.addPods("xdns", "n2")
	s.addService(bed.ServiceSpec{})
	dns := s.object(bed.ServiceSpec{Name: "xdns", VIP: s.vips["web"]})
	dns.Spec.Ports[0].Port = 53
	s.Must(s.Client.Create(s.Context(), dns))
	s.Eventually(s.isOn("web", "n1 n2"))
	s.addPods("web", "n2", "n3")
	s.addPods("xdns", "n1", "n3")
}

func (s *scenario) shareWithAnotherNamespace(policy corev1.ServiceExternalTrafficPolicy) (guest *site) {
	s.kubeVip(ofClass(s.namespace))
	s.addPods("web", allNodes...)
	s.addService(bed.ServiceSpec{
		Priority: "n3, n2, n1", Class: s.namespace, Policy: policy, Annotations: pairs(failback, "immediate"),
	})
	s.settlesOn("web", "n3")
	s.hasStatus("web")
	guest = s.otherNamespace()
	guest.addPods("zone", "n3", "n2", "n1")
	// Its own priority has no say.
	guest.addService(bed.ServiceSpec{Name: "zone", VIP: s.vips["web"], Priority: "n1", Class: s.namespace, Policy: policy})
	s.Eventually(func() error {
		service, err := s.Clientset.CoreV1().Services(guest.namespace).Get(s.Context(), "zone", metav1.GetOptions{})
		return errors.Join(err, bedtest.Equal("addresses in the status", len(service.Status.LoadBalancer.Ingress), 1))
	})
	return guest
}
