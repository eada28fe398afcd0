package integration

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func turnClusterIP(service *corev1.Service) { service.Spec.Type = corev1.ServiceTypeClusterIP }

var editsWithAgents = scenarios{
	"nobody answers for a former LoadBalancer": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.agentWeb()
		s.edit("web", turnClusterIP)
		s.Eventually(s.isOn("web", ""))
		s.reports("status"+s.in, "is fenced, so nobody answers for it")
		s.Throughout(calm, s.isOn("web", ""))
	},
}

var editsWithoutAgents = scenarios{
	"a change to policy Local is served": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.Must(s.AddPod(s.Context(), bed.PodSpec{Namespace: s.namespace, Name: "web", Node: s.name("n2"), App: "web"}))
		s.addService(bed.ServiceSpec{Priority: "n3, n2, n1", Policy: clusterPolicy})
		s.settlesOn("web", "n3")
		s.hasStatus("web")
		s.edit("web", func(service *corev1.Service) {
			service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
		})
		s.settlesOn("web", "n2")
	},
	"a former LoadBalancer's address is named": func(s *scenario) {
		spec := s.inDaemonSet(bed.KubeVIPSpec{})
		s.kubeVip(spec)
		s.web()
		s.hasStatus("web")
		s.edit("web", turnClusterIP)
		s.reports("status"+s.in, s.vips["web"]+" n3 - LeftAlone", "is still on n3")
		s.paste(s.finds("AddressLeftBehind", "is still on n3"))
		s.Must(bedtest.Equal("restarts", len(s.template().Annotations), 1))
		s.rollOut(spec)
		s.Must(s.isOn("web", "")())
		s.paste(s.finds("NotLoadBalancer"))
	},
	"a former LoadBalancer's address on a global leader is named": func(s *scenario) {
		spec := s.inDaemonSet(stock)
		s.kubeVip(spec)
		s.addWeb()
		s.hasStatus("web")
		s.edit("web", turnClusterIP)
		s.paste(s.finds("AddressLeftBehind", "may still be on kube-vip's leader n1"))
		s.replacePod(spec, "n1")
		s.Throughout(3*time.Second, s.isOn("web", ""))
	},
	"a Lease name under policy Local is refused": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.addWeb(leaseName, "mine")
		s.paste(s.finds("RefusedByKubeVip", "under policy Local"))
		s.settlesOn("web", "n3")
	},
	"a DHCP address leaves only a node that fails": func(s *scenario) {
		given := map[string]string{"n1": newAddress(), "n3": newAddress()}
		for node, address := range given {
			s.kubeVip(bed.KubeVIPSpec{DHCPAddress: netip.MustParseAddr(address)}, node)
		}
		s.addPods("web", "n1")
		s.addService(bed.ServiceSpec{VIP: "0.0.0.0", Priority: "n3, n1", Annotations: pairs(failback, "immediate")})
		s.vips["web"] = given["n1"]
		s.settlesOn("web", "n1")
		s.addPods("web", "n3")
		s.getsEvent("web", "Pinned", "DHCP")
		s.run("drain n1 --vips-only", 0, "stays: it gets its address by DHCP")
		s.Throughout(3*time.Second, s.holderIs("web", "n1"))
		s.setReady("web-n1", false)
		s.vips["web"] = given["n3"]
		s.Eventually(s.isOn("web", "n3"))
	},
}
