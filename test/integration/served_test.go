package integration

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// checksOf is what an agent reports whose network check has one result, and its service check on some nodes another.
func (s *agentSite) checksOf(network record.CheckResult, nodes map[string]record.CheckResult) record.Checks {
	checks := record.Checks{Networks: []record.NetworkCheck{{
		Network: record.Network{Interface: "eth0", Subnet: netip.MustParsePrefix("10.0.0.0/8")},
		Gateway: netip.MustParseAddr("10.0.0.1"), Result: network,
	}}}
	for _, node := range slices.Sorted(maps.Keys(nodes)) {
		checks.Nodes = append(checks.Nodes, record.NodeCheck{Node: s.name(node), Result: nodes[node]})
	}
	return checks
}

// observe has every agent report a world in which one node, if any, lacks its gateway, and one serves nothing.
func (s *agentSite) observe(withoutGateway, notServing string) {
	resultFor := func(node, broken string) record.CheckResult {
		if node == broken {
			return record.Fails
		}
		return record.Passes
	}
	for reporter, agent := range s.agents {
		nodes := map[string]record.CheckResult{}
		for _, node := range allNodes {
			nodes[node] = resultFor(node, notServing)
		}
		delete(nodes, reporter)
		agent.Checker.Set(s.checksOf(resultFor(reporter, withoutGateway), nodes))
	}
}

// proberFinds has the standby report an outcome for web on n3.
func (s *agentSite) proberFinds(outcome record.VIPOutcome) {
	checks := s.agents["n2"].Checker.Results()
	checks.VIPs = []record.VIPCheck{{Holder: s.name("n3"), Outcome: outcome, Names: []string{s.vips["web"]}}}
	s.agents["n2"].Checker.Set(checks)
}

func TestANodeThatFailsACheckIsPassedOverByEverything(t *testing.T) {
	s := newAgentSite(t, ownBed(t), allNodes...)
	s.product(s.StartWebhook(t.Context()))
	balancer, in := s.product(s.StartBalancer(t.Context())), " -n "+s.namespace
	s.agentWeb(failback, "immediate")
	s.observe("", "")

	t.Log("The holder serves nothing.")
	s.observe("", "n3")
	s.movedTo("n2", "Failover n3 NotServing")
	s.reports("explain web"+in, "n3 NotServing the service check fails")
	s.reports("history web"+in, "NotServed n3 n2 - not served for about", "the service check fails on n3")
	s.reports("status --by-node", "n3 0 0 NotServing")
	s.reports("doctor", "error NotServing: Node n3")
	s.MetricBecomes(balancer, 1, "node_check_failing", "check", "service")

	t.Log("A new balancer keeps the finding, and a new VIP obeys it.")
	s.Must(balancer.Restart(t.Context()))
	s.addPods("new", allNodes...)
	s.addService(bed.ServiceSpec{Name: "new", Priority: "n3, n1, n2"})
	s.answeredBy("new", "n1")
	s.Must(bedtest.Equal("the path of the new VIP", s.short(s.segment.Path(s.vips["new"])...), "n1"))

	t.Log("So does a drain.")
	s.run("drain n2 --force --ignore-daemonsets --dry-run", 0, "n1")
	s.tookPath("web", "n3 n2")

	t.Log("The VIPs return once the node passes, and leave again with its gateway.")
	s.observe("", "")
	s.answeredBy("web", "n3")
	s.observe("n3", "")
	s.movedTo("n2", "Failover n3 NetworkUnreachable")
	s.reports("explain web"+in, "n3 NetworkUnreachable the network check fails on its interface eth0")
	s.reports("doctor", "error NetworkUnreachable: Node n3", "10.0.0.0/8 on eth0")
	s.MetricBecomes(balancer, 1, "node_check_failing", "check", "network")
}

func TestEveryReportSaysWhetherAVIPIsServed(t *testing.T) {
	s := newAgentSite(t, ownBed(t), allNodes...)
	balancer, in := s.product(s.StartBalancer(t.Context())), " -n "+s.namespace
	s.agentWeb()
	s.reports("status -o json"+in, `"served": null`)
	s.observe("", "")
	s.proberFinds(record.Accepted)
	s.reports("status"+in, "Agent n2 yes")

	s.proberFinds(record.Refused)
	const why = "the service check fails on n3, where connections to the VIP are refused"
	s.reports("status"+in, "n3 n3 NotServed", "Agent n2 no", why)
	s.reports("history"+in, "so far: "+why)
	s.getsEvent("web", "NotServed", why)
	s.finds("NotServed", why)
	s.MetricBecomes(balancer, 1, "vip_not_served")

	s.proberFinds(record.Accepted)
	s.MetricBecomes(balancer, 0, "vip_not_served")
	s.reports("history"+in, "NotServed n3 n3 - not served for about")
	s.Must(bedtest.Equal("the time counts", s.Metric(balancer, "vip_not_served_seconds_total") > 2, true))

	s.proberFinds(record.DroppedEverywhere)
	s.finds("CheckUnanswered", "No node answers the service check")
	s.reports("status -o json"+in, `"state": "Placed"`, `"served": null`)
	s.tookPath("web", "n3")
}

func TestAFrozenNodeIsToldFromAnAgentThatRestarts(t *testing.T) {
	s := newAgentSite(t, ownBed(t), allNodes...)
	s.product(s.StartBalancer(t.Context()))
	s.agentWeb()

	// What the agent has put into force stays.
	s.agents["n3"].CutOff()
	s.kubeVips["n3"].CutOff()
	s.Throughout(calm, s.isOn("web", "n3"))

	s.Must(s.nodes["n3"].Revive(t.Context()))
	s.announcedBy(v1alpha1.Agent, "web", "n3")
	s.nodes["n3"].Freeze()
	s.Eventually(func() error {
		a, err := s.Assignment(t.Context(), s.vips["web"])
		return errors.Join(err, bedtest.Equal("the holder", s.short(a.Spec.Holder), "n2"))
	})
	s.reports("history web -n "+s.namespace, "EarlyFailover n3 n2")
}
