package integration

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

var stock = bed.KubeVIPSpec{GlobalElection: true}

var stockWithAgents = scenarios{
	"a stock kube-vip is placed, fails over, fails back and drains": func(s *scenario) {
		since := time.Now()
		s.kubeVip(stock)
		s.addWeb(failback, "manual")
		s.answeredBy("web", "n3")
		s.isHealthy()
		s.MetricBecomes(s.balancer, 1, "vip_announced_by_agent", "namespace", s.namespace)
		s.MetricBecomes(s.balancer, 1, "vip_on_preferred_node", "namespace", s.namespace)
		s.Eventually(func() error {
			service, err := s.Clientset.CoreV1().Services(s.namespace).Get(s.Context(), "web", metav1.GetOptions{})
			return errors.Join(err, bedtest.Equal("vipHost", s.short(service.Annotations[vipHost]), "n3"))
		})

		s.setReady("web-n3", false)
		s.answeredBy("web", "n2")
		s.getsEvent("web", "Failover", "from n3 to n2")
		s.setReady("web-n3", true)
		s.getsEvent("web", "FailbackHeld", "stays on n2")
		s.run("status"+s.in, 0, "n2 n3 FailbackHeld Failover from n3 (NoReadyEndpoint)")
		s.run("failback web"+s.in, 0, "has moved from n2 to n3")
		s.Must(s.isOn("web", "n3")())

		s.run("drain n3 --vips-only", 0, "moves to n2", "has been announced by n2")
		s.Must(s.isOn("web", "n2")(), bedtest.Equal("the leader", s.leader(), "n1"))
		s.tookPath("web", "n3 n2 n3 n2")
		s.wroteNoLease(since)
		for _, request := range s.requestsSince(since) {
			if request.IsWrite() && request.Name == s.globalLease() {
				s.Errorf("the product wrote the global Lease: %v", request)
			}
		}
	},
	"a stock kube-vip loses its leader, and then a holder": func(s *scenario) {
		s.kubeVip(stock)
		s.addWeb()
		s.answeredBy("web", "n3")
		holders := s.watchHolders("web")
		s.kubeVip(bed.KubeVIPSpec{GlobalElection: true}, "n1")
		s.Eventually(func() error { return bedtest.Equal("n2 has heard n3", s.agents["n2"].Hears(s.name("n3")), true) })
		s.Must(bedtest.Equal("holders", holders(), "[n3]"), s.nodes["n3"].Die())
		s.answeredBy("web", "n2")
	},
	"a stock kube-vip is spread": func(s *scenario) {
		s.kubeVip(stock)
		s.addPods("web", allNodes...)
		for _, name := range []string{"a", "b", "c"} {
			s.addService(bed.ServiceSpec{
				Name: name, App: "web", Priority: "site=" + s.namespace, Annotations: pairs(spread, "edge", failback, "1s"),
			})
		}
		s.Eventually(func() error {
			var holders []string
			for _, vip := range s.vips {
				holders = append(holders, s.short(s.segment.Holders(vip)...))
			}
			return bedtest.Differs(allNodes, slices.Sorted(slices.Values(holders)))
		})
	},
	"election is turned on and off node by node": func(s *scenario) {
		s.kubeVip(stock)
		s.addWeb()
		s.answeredBy("web", "n3")
		holders := s.watchHolders("web")
		s.kubeVip(bed.KubeVIPSpec{}, "n2")
		s.Eventually(s.holderIs("web", "n2"))
		s.kubeVip(bed.KubeVIPSpec{}, "n3", "n1")
		s.announcedBy(v1alpha1.Agent, "web", "n3")
		for _, node := range allNodes {
			s.kubeVip(stock, node)
			s.Throughout(timings.RetryPeriod, s.isOn("web", "n3"))
		}
		s.answeredBy("web", "n3")
		s.Must(bedtest.Equal("holders", holders(), "[n3]"))
	},
}

var stockWithoutAgents = scenarios{
	"election is half turned on": func(s *scenario) {
		spec := s.inDaemonSet(stock)
		s.kubeVip(spec)
		s.addWeb()
		s.getsEvent("web", "ElectionOff", "restart the leader last")
		s.run("drain n1 --vips-only", 1, "cannot be moved without per-Service election or agents", "--allow-stranded-vips")

		spec.GlobalElection = false
		s.kubeVip(spec, "n3")
		s.Eventually(s.isOn("web", "n1 n3"))
		s.reports("status"+s.in, "TwoNodes", "is on both n3 and n1")
		for _, order := range []string{"n2, n1", "n1"} {
			s.paste(s.finds("MixedElection", "leader last: "+order+"."))
			s.replacePod(spec, order[:2])
		}
		s.settlesOn("web", "n3")
	},
	"election on demand": func(s *scenario) {
		spec := s.inDaemonSet(bed.KubeVIPSpec{GlobalElection: true, Env: pairs("per_service_election_on_demand", "true")})
		s.kubeVip(spec)
		s.web(standin.ForceElectionAnnotation, "true")
		s.isHealthy()
		s.run("doctor", 1, "on demand 12/4/1 s 0.5 s n1, n2, n3 ARP "+s.namespace)

		s.addService(bed.ServiceSpec{Name: "plain", App: "web", Priority: "n2"})
		s.paste(s.finds("ElectionOff", "See ForcedElection first"))
		s.rollOut(spec)
		s.settlesOn("plain", "n2")
		// The warning was not heeded.
		s.getsEvent("web", "RefusedByKubeVip", standin.ForceElectionAnnotation)
		s.Must(s.isOn("web", "")())
		s.paste(s.events("web", "RefusedByKubeVip")[0].Note)
		s.Eventually(s.isOn("web", "n3"))
	},
}

func electionNeedsEnable(s *scenario) {
	spec := s.inDaemonSet(bed.KubeVIPSpec{Flags: []string{standin.ServicesFlag}, Env: pairs("svc_enable", "")})
	s.kubeVip(spec, "n1")
	s.addWeb()
	s.Eventually(s.isOn("web", "n1"))
	s.paste(s.finds("ElectionOff", "svc_enable=true svc_election=true"))
	s.rollOut(spec)
	s.settlesOn("web", "n3")
}
