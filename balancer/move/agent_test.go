package move_test

import (
	"fmt"
	"net/netip"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

// report has a node's agent report a healthy eth0, but for what change makes of that.
func (w *world) report(node string, change func(*record.Report)) {
	link := record.Link{
		Name: "eth0", Up: true, Default: true, MAC: "02:00:00:00:00:0" + node[1:],
		Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.10" + node[1:] + "/24")},
	}
	report := record.Report{Host: record.Host{Links: []record.Link{link}}}
	if change != nil {
		change(&report)
	}
	w.Apply(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Namespace: w.AgentKey(node).Namespace, Name: node, Annotations: map[string]string{record.ReportKey: report.Encode()},
	}})
}

func (w *world) says(node string, word record.VIPReport) {
	word.Term = w.Assignment(address).Term()
	w.report(node, func(r *record.Report) { r.VIPs = map[string]record.VIPReport{address: word} })
}

// withAgents leaves the VIP with kube-vip on n3, in an assignment, and an agent on each node.
func (w *world) withAgents() {
	for _, node := range []string{"n1", "n2", "n3"} {
		w.Apply(feed.KubeVip(node, "v1.2.3", "vip_arp=true"))
		w.report(node, nil)
	}
	w.heldBy("n3")
	w.assign()
}

// assign brings the VIPAssignment up to date.
func (w *world) assign() {
	view, now := w.View(feed.LeaseKey(web)), w.Clock.Now()
	w.Apply(assignment.Build(view, assignment.Locate(view, now, now), "", now))
}

func (w *world) byAgents() {
	w.withAgents()
	w.take()
}

func lost(w *world, nodes ...string) { w.Publish(record.State{LostAgents: nodes}) }

func TestWhoAnnounces(t *testing.T) {
	const toKubeVip = "Placed: KubeVip on n3"
	cannotFence := func(r *record.Report) { r.CannotFence = "no hook" }
	cases{
		"the agents start": {(*world).withAgents, "Placed: Agent on n3"},
		"a first move awaits the assignment": {func(w *world) {
			w.withAgents()
			w.Remove(w.Assignment(address))
			w.annotate("kubeVipBalancePriority=n2, n3")
		}, "Moving: wait"},
		"and rest":         {(*world).byAgents, "Placed: wait"},
		"not in a dry run": {func(w *world) { w.withAgents(); w.facts.ReadOnly = true }, "Placed: wait"},
		"not for egress":   {func(w *world) { w.withAgents(); w.annotate("kube-vip.io/egress=true") }, "Placed: wait"},
		"not on an interface of kube-vip's choosing": {
			func(w *world) { w.withAgents(); w.annotate("kube-vip.io/serviceInterface=auto") }, "Placed: wait"},
		"whatever a younger Service of another namespace claims": {
			func(w *world) { w.byAgents(); w.Apply(feed.Service("younger/web", address)) }, "Placed: wait"},
		"while the holder's kube-vip pod is replaced": {
			func(w *world) { w.byAgents(); w.Remove(feed.KubeVip("n3", "v1.2.3")) }, "Placed: wait"},
		"not under BGP": {
			func(w *world) { w.withAgents(); w.Apply(feed.KubeVip("n3", "v1.2.3", "bgp_enable=true")) }, "Placed: wait"},
		"not without an address of that family": {
			func(w *world) { w.byAgents(); w.report("n3", func(r *record.Report) { r.Links[0].Addresses = nil }) },
			toKubeVip},
		"the holder's agent is lost": {func(w *world) { w.byAgents(); lost(w, "n3") }, toKubeVip + " +AgentLost"},
		"another node's is":          {func(w *world) { w.byAgents(); lost(w, "n1") }, "Placed: wait"},
		"and that node wins the Lease, back from an outage": {
			func(w *world) { w.byAgents(); lost(w, "n1"); w.Renew(web, "n1") }, "Placed: wait for 2.0 s"},
		"but its agent stays away": {
			func(w *world) { w.byAgents(); lost(w, "n1"); w.Renew(web, "n1"); w.pass(2) }, "Placed: KubeVip on n1"},
		"only the holder's agent stood down, and kube-vip moved it": {func(w *world) {
			w.byAgents()
			w.report("n3", func(r *record.Report) { r.StoodDown = true })
			w.Renew(web, "n1")
		}, "Placed: KubeVip on n1"},
		"the agents stood down, and kube-vip moved it": {func(w *world) {
			w.byAgents()
			w.report("n1", func(r *record.Report) { r.StoodDown = true })
			w.Renew(web, "n1")
		}, "Placed: KubeVip on n1"},
		"a move off a node without a fence": {
			func(w *world) { w.byAgents(); w.report("n3", cannotFence); w.annotate("kubeVipBalancePriority=n2") },
			"Moving: KubeVip on n3 +CannotFence"},
		"is timed": {func(w *world) {
			w.byAgents()
			w.report("n3", cannotFence)
			w.annotate("kubeVipBalancePriority=n2, n3")
			w.take()
		}, `Moving: Handover(LowerPriority) writes "kube-vip-balancer:n2" for 9 s +CannotFence`},
		"the holder's agent cannot answer": {
			func(w *world) { w.byAgents(); w.report("n3", func(r *record.Report) { r.CannotAnswer = "no socket" }) },
			toKubeVip},
		"a rival": {
			func(w *world) { w.byAgents(); w.says("n3", record.VIPReport{Rival: "02:00:00:00:00:09"}) },
			"TwoNodes: wait +TwoAnnouncers"},
		"a standby that hears nothing": {
			func(w *world) { w.byAgents(); w.says("n2", record.VIPReport{HolderUnheard: true}) },
			"Placed: wait +HolderUnheard"},
	}.run(t)
}

func TestMovesByAgent(t *testing.T) {
	failed := func(w *world) { w.byAgents(); w.pods("n1", "n2") }
	announced := func(w *world) { failed(w); w.take(); w.says("n2", record.VIPReport{Announced: true}); w.take() }
	tookOver := func(w *world, witnessed bool) {
		w.byAgents()
		w.says("n2", record.VIPReport{TookOver: true, Witnessed: witnessed})
	}
	cases{
		"the pod fails": {failed, "Moving: Agent on n2 by Failover(NoReadyEndpoint)"},
		"the Lease follows": {
			func(w *world) { failed(w); w.take() }, `Moving: Follow(NotHolder) writes "n2" for 15 s for 6.0 s`},
		"and is awaited": {func(w *world) { failed(w); w.take(); w.take() }, "Moving: wait for 4.9 s"},
		"in vain": {
			func(w *world) { announced(w); w.pass(4.9) },
			`Fallback: Release(FailedPickup) writes "" for 1 s backing off n2 (FailedPickup)`},
		"which is no move": {
			func(w *world) {
				announced(w)
				w.pass(4.9)
				w.take()
				w.Renew(web, "n1")
			},
			"Fallback: wait for 29.1 s +FailedPickup"},
		"the new holder's agent says nothing": {
			func(w *world) {
				failed(w)
				w.take()
				w.take()
				w.heldBy("n2")
				w.pass(6)
				w.dead = "n2"
			},
			"Moving: KubeVip on n2"},
		"the target's agent is lost": {
			func(w *world) { failed(w); lost(w, "n2") }, "Moving: Agent on n1 by Failover(NoReadyEndpoint)"},
		"and so is every other": {func(w *world) { failed(w); lost(w, "n1", "n2") }, "Moving: KubeVip on n3"},
		"no pod is left":        {func(w *world) { w.byAgents(); w.pods() }, "Stuck: KubeVip on n3 +NoAbleNode"},
		"the link goes down": {
			func(w *world) { w.byAgents(); w.report("n3", func(r *record.Report) { r.Links[0].Up = false }) },
			"Moving: Agent on n2 by Failover(LinkDown)"},
		"an edit": {
			func(w *world) { w.byAgents(); w.annotate("kubeVipBalancePriority=n2, n3") },
			"Moving: Agent on n2 by Handover(LowerPriority) draining n3"},
		"while the agents have yet to hear of the balancer": {func(w *world) {
			w.byAgents()
			w.report("n3", func(r *record.Report) { r.StoodDown = true })
			w.annotate("kubeVipBalancePriority=n2, n3")
		}, "Moving: wait for 5.0 s"},
		"never to an agent that stays stood down": {func(w *world) {
			w.byAgents()
			w.report("n2", func(r *record.Report) { r.StoodDown = true })
			w.pods("n1", "n2")
		}, "Moving: KubeVip on n3"},
		"to a target that gives no sign": {
			func(w *world) { w.byAgents(); w.annotate("kubeVipBalancePriority=n2, n3"); w.dead = "n2" },
			"Moving: wait for 0.2 s"},
		"only kube-vip has died": {func(w *world) { w.byAgents(); w.pass(15); silent(w, "n3", false) }, "Placed: wait"},
		"the node is cut off": {
			func(w *world) { w.byAgents(); w.pass(6); lost(w, "n3") }, "Moving: wait for 9.0 s or a renewal"},
		"its kube-vip has let the Lease go, too": {
			func(w *world) { w.byAgents(); w.Renew(web, ""); w.take(); lost(w, "n3") },
			"Moving: Agent on n2 by Failover(LeaseExpired)"},
		"another kube-vip keeps the Lease until the holder's agent has spoken": {
			func(w *world) { w.byAgents(); w.Renew(web, "n1"); w.dead = "n3" }, "Placed: wait for 0.2 s"},
		"until its Lease ends": {
			func(w *world) { w.byAgents(); w.pass(15); lost(w, "n3") }, "Moving: Agent on n2 by Failover(LeaseExpired)"},
		"a takeover": {
			func(w *world) { tookOver(w, true); silent(w, "n3", false) }, "Moving: Agent on n2 by Takeover(NodeSilent)"},
		"one without a witness, from a holder that speaks": {
			func(w *world) { tookOver(w, false) }, "Moving: Agent on n3 +TakeoverOverruled"},
		"or that has yet to": {func(w *world) { tookOver(w, false); w.dead = "n3" }, "Moving: wait for 0.2 s"},
		"no return while the node is deaf": {func(w *world) {
			tookOver(w, true)
			for range 2 {
				w.take()
			}
			w.heldBy("n2")
			w.assign()
			w.says("n3", record.VIPReport{HolderUnheard: true})
			w.pass(10)
		}, "Stuck: wait +HolderUnheard"},
		"one whose Lease has gone": {
			func(w *world) {
				tookOver(w, true)
				silent(w, "n3", false)
				w.Remove(w.Lease(feed.LeaseKey(web)).Object)
			},
			"Moving: Agent on n2 by Takeover(NodeSilent)"},
		"one that is no Lease's move, once its assignment has gone": {func(w *world) {
			tookOver(w, true)
			w.take()
			w.Remove(w.Assignment(address))
			w.pods("n1", "n2")
			w.Renew(web, "")
		}, `Moving: Failover(NoReadyEndpoint) writes "n2" for 15 s`},
		"one of an earlier epoch": {func(w *world) { tookOver(w, false); w.take() }, "Placed: wait"},
	}.run(t)
}

func TestAConnectionOutlivesTwoMovesAndNoChainLeadsBackToTheHolder(t *testing.T) {
	w := newWorld()
	w.byAgents()
	for _, step := range []struct{ to, draining string }{{"n2", "[n3]"}, {"n1", "[n2 n3]"}, {"n3", "[n1 n2]"}} {
		w.annotate("kubeVipBalancePriority=" + step.to + ", *")
		w.take()
		w.take()
		w.Renew(web, step.to)
		spec := w.Assignment(address).Spec
		var draining []string
		for _, former := range spec.Draining {
			draining = append(draining, spec.Link(former.Node).Node)
		}
		if spec.Holder != step.to || fmt.Sprint(draining) != step.draining {
			t.Fatalf("on %s and draining %v, want %v", spec.Holder, draining, step)
		}
	}
	w.says("n1", record.VIPReport{Drained: true})
	w.pods("n1", "n3")
	view, now := w.View(feed.LeaseKey(web)), w.Clock.Now()
	if left := assignment.Build(view, assignment.Locate(view, now, now), "", now).Spec.Draining; len(left) > 0 {
		t.Errorf("with no connection on n1 and no pod on n2: %v", left)
	}
}

func TestAFormerHolderStopsDraining(t *testing.T) {
	for name, end := range map[string]func(*world){
		"at the limit":     func(w *world) { w.pass(assignment.DrainLimit.Seconds() + 1) },
		"once it is dead":  func(w *world) { silent(w, "n3", true) },
		"once it has gone": func(w *world) { w.Remove(feed.Node("n3")) },
		"without an agent": func(w *world) { lost(w, "n3") },
	} {
		w := newWorld()
		w.byAgents()
		w.annotate("kubeVipBalancePriority=n2, *")
		w.take()
		before := w.Assignment(address).Spec.Draining
		end(w)
		w.assign()
		if after := w.Assignment(address).Spec.Draining; len(before) != 1 || len(after) > 0 {
			t.Errorf("%s: from %v to %v", name, before, after)
		}
	}
}

func TestAnAddressThatAnAgentReportsAsItsNodesIsNotAssigned(t *testing.T) {
	w := newWorld()
	w.report("n1", func(r *record.Report) { r.Links[0].Addresses[0] = netip.MustParsePrefix(address + "/24") })
	if got := w.View(feed.LeaseKey(web)).Addresses; len(got) > 0 {
		t.Errorf("got %v", got)
	}
}

func TestTheAgentsAreToldKubeVipsIPv6PrefixLength(t *testing.T) {
	const ipv6 = "2001:db8::10"
	w := newWorld()
	w.Apply(feed.Service(web, ipv6, "kubeVipBalancePriority=n3"), feed.KubeVip("n3", "v1.2.3", "vip_arp=true",
		"vip_subnet=32,64"))
	w.report("n3", func(r *record.Report) { r.Links[0].Addresses[0] = netip.MustParsePrefix("2001:db8::3/64") })
	w.Renew(web, "n3")
	view, now := w.View(feed.LeaseKey(web)), w.Clock.Now()
	spec := assignment.Build(view, assignment.Locate(view, now, now), "", now).Spec
	if got := spec.Link("n3").IPv6PrefixLength; got != 64 {
		t.Errorf("got %d in %+v", got, spec)
	}
}
