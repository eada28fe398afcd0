package move_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

var (
	eth0        = record.Network{Interface: "eth0", Subnet: netip.MustParsePrefix("192.0.2.0/24")}
	notServing  = record.FailedCheck{Reason: placement.NotServing}
	unreachable = record.FailedCheck{Reason: placement.NetworkUnreachable, Network: eth0}
)

// checked is byAgents for a Service with a TCP port.
func (w *world) checked(change func(*corev1.Service)) {
	w.byAgents()
	service := feed.Service(web, address, "kubeVipBalancePriority=n3, n2, n1")
	service.Spec.Ports = []corev1.ServicePort{
		{Protocol: corev1.ProtocolUDP, Port: 53}, {Protocol: corev1.ProtocolTCP, Port: 443},
	}
	if change != nil {
		change(service)
	}
	w.Apply(service)
	w.assign()
}

func (w *world) observes(node string, change func(*record.Checks)) {
	checks := w.AgentReport(node).Checks
	change(&checks)
	w.report(node, func(r *record.Report) { r.Checks = checks })
}

func (w *world) gateway(result record.CheckResult, nodes ...string) {
	for _, node := range nodes {
		w.observes(node, func(c *record.Checks) {
			c.Networks = []record.NetworkCheck{{Network: eth0, Gateway: eth0.Subnet.Addr().Next(), Result: result}}
		})
	}
}

func (w *world) finds(reporter, node string, result record.CheckResult) {
	w.observes(reporter, func(c *record.Checks) { c.Nodes = []record.NodeCheck{{Node: node, Result: result}} })
}

func (w *world) outcome(outcome record.VIPOutcome) {
	w.observes("n2", func(c *record.Checks) {
		c.VIPs = []record.VIPCheck{{Holder: "n3", Outcome: outcome, Names: []string{address}}}
	})
}

func (w *world) fails(node string, failed record.FailedCheck) {
	w.Publish(record.State{FailedChecks: map[string][]record.FailedCheck{node: {failed}}})
}

// trails has n1 report a result on n2, which n2 does not return.
func (w *world) trails(result record.CheckResult, namespace string) {
	w.observes("n1", func(c *record.Checks) {
		c.Nodes = []record.NodeCheck{{Node: "n2", Result: result, Namespace: namespace}}
	})
	w.finds("n2", "n1", record.Passes)
}

func (w *world) awaitsN2() {
	w.checked(prefersN2)
	w.gateway(record.Passes, nodes...)
	w.outcome(record.Accepted)
}

func prefersN2(service *corev1.Service) { service.Annotations["kubeVipBalancePriority"] = "n2, n3, n1" }

func TestChecksBearOnMoves(t *testing.T) {
	const toN2, waits = "Moving: Agent on n2 by Handover(LowerPriority) draining n3", "Moving: wait for 0.2 s"
	const stuck = "Stuck: wait for 1.0 s"
	cases{
		"the holder serves nothing": {func(w *world) { w.checked(nil); w.fails("n3", notServing) },
			"Moving: Agent on n2 by Failover(NotServing) draining n3"},
		"of this namespace's Services": {func(w *world) {
			w.checked(nil)
			w.fails("n3", record.FailedCheck{Reason: placement.NotServing, Namespace: "shop"})
		}, "Moving: Agent on n2 by Failover(NotServing) draining n3"},
		"of another namespace's": {func(w *world) {
			w.checked(nil)
			w.fails("n3", record.FailedCheck{Reason: placement.NotServing, Namespace: "other"})
		}, "Placed: wait"},
		"it has lost the network": {func(w *world) { w.checked(nil); w.fails("n3", unreachable) },
			"Moving: Agent on n2 by Failover(NetworkUnreachable) draining n3"},
		"it has lost another network": {func(w *world) {
			w.checked(nil)
			other := unreachable
			other.Network.Interface = "eth1"
			w.fails("n3", other)
		}, "Placed: wait"},
		"it has the only pod": {func(w *world) { w.checked(nil); w.pods("n3"); w.fails("n3", notServing) },
			"NotServed: wait +NotServed"},
		"a failover passes over a node that has begun to miss its gateway": {func(w *world) {
			w.checked(nil)
			w.gateway(record.Passes, "n1", "n3")
			w.gateway(record.Missed, "n2")
			w.pods("n1", "n2")
		}, "Moving: Agent on n1 by Failover(NoReadyEndpoint)"},
		"or the service check": {func(w *world) { w.checked(nil); w.trails(record.Missed, ""); w.pods("n1", "n2") },
			"Moving: Agent on n1 by Failover(NoReadyEndpoint)"},
		"or has never passed it": {func(w *world) { w.checked(nil); w.trails(record.NeverPassed, ""); w.pods("n1", "n2") },
			"Moving: Agent on n1 by Failover(NoReadyEndpoint)"},
		"unless all have": {func(w *world) { w.checked(nil); w.gateway(record.Fails, nodes...); w.pods("n1", "n2") },
			"Moving: Agent on n2 by Failover(NoReadyEndpoint)"},
		"a planned move waits for such a node": {func(w *world) {
			w.checked(prefersN2)
			w.gateway(record.Passes, "n3")
			w.gateway(record.Missed, "n2")
		}, stuck},
		"but not if it asks another gateway": {func(w *world) {
			w.checked(prefersN2)
			w.gateway(record.Passes, "n3")
			w.observes("n2", func(c *record.Checks) {
				other := netip.MustParseAddr("192.0.2.254")
				c.Networks = []record.NetworkCheck{{Network: eth0, Gateway: other, Result: record.Fails}}
			})
		}, toN2},
		"or misses another namespace's Services": {
			func(w *world) { w.checked(prefersN2); w.trails(record.Fails, "other") }, toN2},
		"or a third node sees it serve": {func(w *world) {
			w.checked(prefersN2)
			w.trails(record.NeverPassed, "")
			w.finds("n3", "n2", record.Passes)
		}, toN2},
		"it waits for one that has yet to be seen serving": {(*world).awaitsN2, waits},
		"until it has":                 {func(w *world) { w.awaitsN2(); w.finds("n3", "n2", record.Passes) }, toN2},
		"and says so if it never does": {func(w *world) { w.awaitsN2(); w.finds("n3", "n2", record.NeverPassed) }, stuck},
		"but not if no other agent runs the checks yet": {
			func(w *world) { w.checked(prefersN2); w.gateway(record.Passes, "n2"); w.outcome(record.Accepted) }, toN2},
		"an evacuation takes the next node": {func(w *world) {
			w.checked(nil)
			w.trails(record.NeverPassed, "")
			evacuated := feed.Node("n3")
			evacuated.Annotations = map[string]string{placement.EvacuateKey: "test"}
			w.Apply(evacuated)
		}, "Moving: Agent on n1 by Handover(NodeEvacuating) draining n3"},
		"but not if the check is blocked": {
			func(w *world) { w.checked(prefersN2); w.finds("n3", "n2", record.NeverPassed) }, toN2},
	}.run(t)
}

func TestNotServed(t *testing.T) {
	const notServed = "NotServed: wait +NotServed"
	cases{
		"connections are accepted": {func(w *world) { w.checked(nil); w.outcome(record.Accepted) }, "Placed: wait"},
		"refused":                  {func(w *world) { w.checked(nil); w.outcome(record.Refused) }, notServed},
		"dropped by the holder":    {func(w *world) { w.checked(nil); w.outcome(record.DroppedByHolder) }, notServed},
		"dropped by all": {
			func(w *world) { w.checked(nil); w.outcome(record.DroppedEverywhere) }, "Placed: wait +CheckUnanswered"},
		"the prober is lost":  {func(w *world) { w.checked(nil); w.outcome(record.Refused); lost(w, "n2") }, "Placed: wait"},
		"the gateway is down": {func(w *world) { w.checked(nil); w.gateway(record.Fails, nodes...) }, notServed},
		"no pod is left under policy Cluster": {func(w *world) {
			w.checked(func(s *corev1.Service) { s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster })
			w.pods()
		}, "NotServed: wait for 2.6 s +NotServed"},
		"another host has the address": {func(w *world) {
			w.checked(nil)
			w.says("n3", record.VIPReport{Conflict: "02:00:00:00:00:99"})
		}, "Placed: wait +AddressConflict"},
		"it is a node": {
			func(w *world) { w.checked(nil); w.says("n3", record.VIPReport{Conflict: "02:00:00:00:00:01"}) }, "Placed: wait"},
	}.run(t)
}

func TestWhatTheServiceCheckCovers(t *testing.T) {
	ranges := func(ranges ...string) func(*world) {
		return func(w *world) { w.checked(func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = ranges }) }
	}
	for name, test := range map[string]struct {
		arrange func(*world)
		want    string
	}{
		"every candidate":   {func(w *world) { w.checked(nil) }, "443 on [n3 n2 n1] by n2"},
		"a single pod":      {func(w *world) { w.checked(nil); w.pods("n3") }, "443 on [n3] by n1"},
		"a node that fails": {func(w *world) { w.checked(nil); w.fails("n2", notServing) }, "443 on [n3 n1 n2] by n1"},
		"but not if it failed for other VIPs": {func(w *world) {
			w.checked(nil)
			w.pods("n3", "n1")
			w.assign()
			w.fails("n2", notServing)
			w.pods(nodes...)
		}, "443 on [n3 n1] by n1"},
		"one that is cut off":   {func(w *world) { w.checked(nil); w.fails("n2", unreachable) }, "443 on [n3 n1] by n1"},
		"ranges with the nodes": {ranges("10.0.0.0/8", " 192.0.2.0/24 "), "443 on [n3 n2 n1] by n2"},
		"ranges without them":   {ranges("10.0.0.0/8"), ""},
		"only UDP": {
			func(w *world) { w.checked(func(s *corev1.Service) { s.Spec.Ports = s.Spec.Ports[:1] }) }, ""},
		"session affinity": {
			func(w *world) {
				w.checked(func(s *corev1.Service) { s.Spec.SessionAffinity = corev1.ServiceAffinityClientIP })
			}, ""},
	} {
		w, got := newWorld(), ""
		test.arrange(w)
		w.assign()
		if check := w.Assignment(address).Spec.ServiceCheck; check != nil {
			var nodes []string
			for _, node := range check.Nodes {
				nodes = append(nodes, node.Node)
			}
			got = fmt.Sprintf("%d on %v by %s", check.Port, nodes, check.Prober.Node)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestHistoryCountsTheTimeNotServed(t *testing.T) {
	w := newWorld()
	w.checked(nil)
	w.pass(60)
	w.outcome(record.Refused)
	w.assign()
	w.pass(10)
	w.outcome(record.Accepted)
	w.assign()
	w.pass(60)
	failed := notServing
	failed.Since = record.MicroTime(w.Clock.Now().Add(-3 * time.Second))
	w.Renew(web, "n3")
	w.fails("n3", failed)
	w.take()

	var got []string
	history := w.Assignment(address).Status.History
	for _, gap := range history.Gaps {
		length := gap.NotServed.Round(time.Second)
		got = append(got, fmt.Sprint(gap.Kind, " ", gap.From, " ", gap.To, " ", gap.Reason, " ", length))
	}
	want := []string{"NotServed n3 n2 NotServing 3s", "NotServed n3 n3 ConnectionsRefused 12s"}
	total := history.TotalNotServed.Round(time.Second)
	if !slices.Equal(got, want) || history.NotServed != nil || total != 15*time.Second {
		t.Errorf("got %q in %+v", got, history)
	}
}
