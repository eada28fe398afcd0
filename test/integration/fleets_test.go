package integration

import (
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

var fleetsWithoutAgents = scenarios{
	"fleets that are split by class": func(s *scenario) {
		inner, outer := ofClass("inner-"+s.namespace), ofClass("outer-"+s.namespace)
		outer.Timings = slowTimings
		s.kubeVip(inner, "n1", "n2")
		s.kubeVip(outer, "n3")
		s.addPods("web", allNodes...)
		s.addService(bed.ServiceSpec{Priority: "n3, n2, n1", Class: "inner-" + s.namespace})
		s.addService(bed.ServiceSpec{Name: "edge", App: "web", Priority: "n1, n3", Class: "outer-" + s.namespace})
		s.settlesOn("web", "n2")
		s.settlesOn("edge", "n3")
		s.run("explain web"+s.in, 0, "n3 KubeVipAbsent")
		s.finds("KubeVipAbsent", "lists n3, where no kube-vip runs that serves the Service")
		s.Must(bedtest.Differs([]int{12, 20}, []int{s.record("web").DurationSeconds, s.record("edge").DurationSeconds}),
			bedtest.Differs(nil, s.notes("web", "FailedPickup")))
	},
	"fleets that are split by namespace": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{}, "n1", "n2")
		s.kubeVip(bed.KubeVIPSpec{GlobalElection: true, Env: pairs("svc_namespace", "elsewhere")}, "n3")
		s.addWeb()
		s.settlesOn("web", "n2")
		s.run("explain web"+s.in, 0, "n3 KubeVipAbsent")
		s.annotate("web", priority, s.name("n2, n1"))
		s.isHealthy()
	},
}
