package move_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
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
	w.renewAgent(node, map[string]string{record.ReportKey: report.Encode()})
}

func (w *world) renewAgent(node string, annotations map[string]string) {
	w.Clock.Step(time.Microsecond)
	w.Apply(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.AgentKey(node).Namespace, Name: node, Annotations: annotations},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &node, RenewTime: new(record.MicroTime(w.Clock.Now())), LeaseDurationSeconds: new(int32(6)),
		},
	})
}

// renewAgents has each agent repeat its report, unless it is dead or lost.
func (w *world) renewAgents() {
	for _, node := range nodes {
		if lease := w.Lease(w.AgentKey(node)); lease != nil && node != w.dead && w.Topology().Agent(node) != nil {
			w.renewAgent(node, lease.Object.Annotations)
		}
	}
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
		"the holder's agent is lost": {func(w *world) { w.byAgents(); lost(w, "n3") }, "Placed: wait for 1.0 s +AgentLost"},
		"another node's is":          {func(w *world) { w.byAgents(); lost(w, "n1") }, "Placed: wait"},
		"and that node wins the Lease, which may be fenced still": {
			func(w *world) { w.byAgents(); lost(w, "n1"); w.Renew(web, "n1") }, "Placed: wait for 1.0 s or a renewal"},
		"the holder hears it announce": {func(w *world) {
			w.byAgents()
			lost(w, "n1")
			w.says("n3", record.VIPReport{YieldedTo: "02:00:00:00:00:01"})
		}, "Moving: Agent on n1 draining n3"},
		"a holder that yields to a node with an agent is no evidence": {
			func(w *world) { w.byAgents(); w.says("n3", record.VIPReport{YieldedTo: "02:00:00:00:00:01"}) }, "Placed: wait"},
		"a kube-vip that no agent can fence wins the Lease": {
			func(w *world) { w.byAgents(); w.report("n1", cannotFence); w.Renew(web, "n1") }, "Placed: KubeVip on n1"},
		"every agent is lost": {
			func(w *world) { w.byAgents(); lost(w, nodes...); w.pass(55); w.Renew(web, "n3") },
			"Placed: wait for 1.0 s +AgentLost"},
		"for over a minute": {
			func(w *world) { w.byAgents(); lost(w, nodes...); w.pass(65); w.Renew(web, "n3") }, toKubeVip + " +AgentLost"},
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
	neverAnnounced := func(w *world) {
		failed(w)
		w.take()
		w.take()
		w.heldBy("n2")
		w.pass(6)
		w.dead = "n2"
	}
	tookOver := func(w *world, holderDies bool) {
		w.byAgents()
		w.says("n2", record.VIPReport{TookOver: true, Witnessed: true})
		if holderDies {
			w.dead = "n3"
			w.pass(3)
		}
		w.pass(0.3)
	}
	cases{
		"the pod fails": {failed, "Moving: Agent on n2 by Failover(NoReadyEndpoint)"},
		"the Lease follows": {
			func(w *world) { failed(w); w.take() }, `Moving: Follow(NotHolder) writes "n2" for 15 s`},
		"and is awaited": {func(w *world) { failed(w); w.take(); w.take() }, "Moving: wait for 2.3 s"},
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
		"the new holder's agent says nothing": {neverAnnounced, "Moving: Agent on n1 by Failover(AgentAbsent) draining n2"},
		"a balancer that has just begun to lead waits for it too": {func(w *world) {
			neverAnnounced(w)
			w.facts.Memory = move.Memory{}
		}, "Moving: wait for 2.3 s"},
		"the target's agent is lost": {
			func(w *world) { failed(w); lost(w, "n2") }, "Moving: Agent on n1 by Failover(NoReadyEndpoint)"},
		"and so is every other": {func(w *world) { failed(w); lost(w, "n1", "n2") }, "Stuck: KubeVip on n3 +NoAbleNode"},
		"no pod is left":        {func(w *world) { w.byAgents(); w.pods() }, "Stuck: KubeVip on n3 +NoAbleNode"},
		"the link goes down": {
			func(w *world) { w.byAgents(); w.report("n3", func(r *record.Report) { r.Links[0].Up = false }) },
			"Moving: Agent on n2 by Failover(LinkDown)"},
		"an edit": {
			func(w *world) { w.byAgents(); w.annotate("kubeVipBalancePriority=n2, n3") },
			"Moving: Agent on n2 by Handover(LowerPriority) draining n3"},
		"a failover passes over an agent that is late": {
			func(w *world) { w.byAgents(); w.dead = "n2"; w.pass(3); w.pods("n1", "n2") },
			"Moving: Agent on n1 by Failover(NoReadyEndpoint)"},
		"or cut off": {
			func(w *world) { failed(w); w.says("n2", record.VIPReport{CutOff: true}) },
			"Moving: Agent on n1 by Failover(NoReadyEndpoint)"},
		"no planned move goes to a node that is cut off": {func(w *world) {
			w.byAgents()
			w.says("n2", record.VIPReport{CutOff: true})
			w.annotate("kubeVipBalancePriority=n2, n3")
		}, "Stuck: wait"},
		"nor to one whose agent is lost, as after a reboot": {
			func(w *world) { w.byAgents(); lost(w, "n2"); w.annotate("kubeVipBalancePriority=n2, n3"); w.take() },
			"Fallback: wait"},
		"a holder is cut off before any backup has heard it": {func(w *world) {
			w.byAgents()
			w.says("n3", record.VIPReport{CutOff: true})
			w.says("n2", record.VIPReport{HolderUnheard: true})
			w.says("n1", record.VIPReport{HolderUnheard: true})
		}, "Moving: Agent on n2 by Failover(NodeSilent) draining n3 +HolderUnheard +HolderUnheard"},
		"to a target that gives no sign": {
			func(w *world) { w.byAgents(); w.annotate("kubeVipBalancePriority=n2, n3"); w.dead = "n2" },
			"Moving: wait for 0.2 s"},
		"only kube-vip has died": {func(w *world) { w.byAgents(); w.pass(15); silent(w, "n3", false) }, "Placed: wait"},
		"only the holder's agent is lost": {
			func(w *world) { w.byAgents(); w.pass(15); lost(w, "n3") }, "Placed: wait for 1.0 s"},
		"and its node is silent": {func(w *world) {
			w.byAgents()
			w.pass(15)
			w.Publish(record.State{LostAgents: []string{"n3"}, Silent: map[string]record.Silence{"n3": {}}})
		}, "Moving: Agent on n2 by Failover(NodeSilent)"},
		"another kube-vip keeps the Lease until the holder's agent has spoken": {
			func(w *world) { w.byAgents(); w.dead = "n3"; w.Renew(web, "n1") }, "Placed: wait for 0.2 s"},
		"a takeover": {
			func(w *world) { tookOver(w, true); silent(w, "n3", false) }, "Moving: Agent on n2 by Takeover(NodeSilent)"},
		"one from a holder that goes on answering": {
			func(w *world) { tookOver(w, false) }, "Moving: Agent on n3 +TakeoverOverruled"},
		"but not from one that is cut off": {
			func(w *world) { tookOver(w, false); w.says("n3", record.VIPReport{CutOff: true}) },
			"Moving: Agent on n2 by Takeover(NodeSilent) draining n3"},
		"or that has yet to report": {func(w *world) { tookOver(w, false); w.dead = "n3" }, "Moving: wait for 0.2 s"},
		"no return while the node is deaf": {func(w *world) {
			tookOver(w, true)
			for range 2 {
				w.take()
			}
			w.heldBy("n2")
			w.assign()
			w.says("n3", record.VIPReport{HolderUnheard: true})
			w.pass(10)
		}, "Stuck: wait for 1.0 s +HolderUnheard"},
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
			w.Apply(assignment.End(w.Assignment(address)))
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
	w.assign()
	spec := assignment.ToAgent(w.View(feed.LeaseKey(web)), "n3", record.Move{}, w.Clock.Now()).Spec
	if got := spec.Link("n3").IPv6PrefixLength; got != 64 {
		t.Errorf("got %d in %+v", got, spec)
	}
}
