package integration

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func routed(mode string, more ...string) bed.KubeVIPSpec {
	return bed.KubeVIPSpec{Env: pairs(append(more, "vip_arp", "", mode, "true")...)}
}

var routesWithAgents = scenarios{
	"a route is handed over by kube-vip with no gap": func(s *scenario) {
		spec := routed("bgp_enable")
		spec.Timings = standin.Timings{LeaseDuration: 12 * time.Second, RenewDeadline: 6 * time.Second,
			RetryPeriod: time.Second}
		s.kubeVip(spec)
		s.web()
		holders := s.watchHolders("web")
		s.annotate("web", priority, s.name("n2, n3"))
		s.settlesOn("web", "n2")
		move := s.record("web").Move
		s.Must(bedtest.Equal("holders", holders(), "[n3][n2 n3][n2]"),
			bedtest.Equal("the target was written at once", move.SwitchAt.Equal(move.Started), true),
			bedtest.Equal("the last announcer", s.segment.LastAnnouncer(s.vips["web"]), ""))
		s.run("status"+s.in, 0, "n2 n2 Placed", "not in ARP mode")
	},
}

var routesWithoutAgents = scenarios{
	"every node advertises by BGP":          func(s *scenario) { everyNodeAdvertises(s, "bgp_enable") },
	"every node has the route in its table": func(s *scenario) { everyNodeAdvertises(s, "vip_routingtable") },
}

func everyNodeAdvertises(s *scenario, mode string) {
	s.kubeVip(routed(mode, "svc_election", ""))
	s.addWeb()
	s.getsEvent("web", "EveryNodeAdvertises", "Not placed")
	s.Eventually(s.isOn("web", "n1 n2 n3"))
	s.paste(s.finds("EveryNodeAdvertises"))
	s.isHealthy()
}
