package move_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

const twin, guest = "shop/xdns", "younger/web"

// share adds a Service on the same address, whose Lease is on a node.
func (w *world) share(service, node string) {
	w.Apply(feed.Service(service, address), feed.Endpoints(service, nodes...))
	w.Renew(service, node)
	w.Renew(service, node)
}

func (w *world) underPolicyCluster(name string, annotations ...string) {
	service := feed.Service(name, address, annotations...)
	service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	w.Apply(service)
}

func TestASharedAddressWithAgents(t *testing.T) {
	edit := func(w *world) { w.annotate("kubeVipBalancePriority=n2, n3") }
	const handedOver = "Moving: Agent on n2 by Handover(LowerPriority) draining n3"
	cases{
		"is taken up from two nodes": {func(w *world) { w.withAgents(); w.share(twin, "n1") }, "Placed: Agent on n3"},
		"but not from one without a fence": {
			func(w *world) { w.withAgents(); w.share(twin, "n1"); lost(w, "n1") }, "TwoNodes: wait +SharedAddress"},
		"is handed over": {func(w *world) { w.byAgents(); w.share(twin, "n1"); edit(w) }, handedOver},
		"also in a spread group, which was planned while it was pinned": {func(w *world) {
			w.withAgents()
			w.share(twin, "n3")
			w.annotate("kubeVipBalancePriority=n2, n3", "kubeVipBalanceSpread=all")
			w.take()
		}, handedOver},
		"across namespaces too":    {func(w *world) { w.byAgents(); w.share(guest, "n1"); edit(w) }, handedOver},
		"and leaves its Leases be": {func(w *world) { w.byAgents(); w.share(twin, "n3"); edit(w); w.rest() }, "Placed: wait"},
		"passes over a node without an agent": {
			func(w *world) { w.byAgents(); w.share(twin, "n3"); lost(w, "n2"); w.pods("n1", "n2") },
			"Moving: Agent on n1 by Failover(NoReadyEndpoint) draining n3"},
		"the other namespace's Service is where the older one is": {
			func(w *world) { w.byAgents(); w.share(guest, "n1"); w.service = guest }, "Placed: wait"},
		"even if it has no pod there": {func(w *world) {
			w.byAgents()
			w.share(guest, "n1")
			w.Apply(feed.Endpoints(guest, "n1"))
			w.service = guest
		}, "Placed: wait +SharedAddress"},
	}.run(t)
}

func TestASharedAddressWithoutAgents(t *testing.T) {
	const byPriority = "kubeVipBalancePriority=n3, n2, n1"
	cases{
		"is on two nodes": {func(w *world) { w.heldBy("n3"); w.share(twin, "n1") }, "TwoNodes: wait +SharedAddress"},
		"as its other Service sees": {
			func(w *world) { w.heldBy("n3"); w.share(twin, "n1"); w.service = twin; w.take() }, "TwoNodes: wait +SharedAddress"},
		"under policy Local is left to the election": {
			func(w *world) { w.heldBy("n3"); w.share(twin, "n3"); w.pods("n1", "n2") }, "Moving: wait or a renewal"},
		"which need not wait for a dead node": {
			func(w *world) { w.heldBy("n3"); w.share(twin, "n3"); silent(w, "n3", true) },
			`Moving: Release(NodeSilent) writes "" for 1 s`},
		"under policy Cluster fails over": {func(w *world) {
			w.underPolicyCluster(web, byPriority)
			w.heldBy("n3")
			w.underPolicyCluster(twin)
			silent(w, "n3", true)
		}, `Moving: EarlyFailover(NodeSilent) writes "n2" for 15 s`},
		"is not handed over once another namespace has it": {
			func(w *world) { w.heldBy("n3"); w.share(guest, "n3"); w.annotate("kubeVipBalancePriority=n2, n3") },
			"Stuck: wait +SharedAddress"},
		"is handed back if it comes to be shared": {
			func(w *world) { w.handingOver(); w.Apply(feed.Service(twin, address), feed.Endpoints(twin, nodes...)) },
			`Moving: HandBack(NotHolder) writes "n3" for 15 s`},
		"may have been left behind": {func(w *world) {
			w.heldBy("n3")
			w.share(twin, "n3")
			w.assign()
			w.pods("n1", "n2")
			w.heldBy("n2")
			w.Renew(twin, "n2")
			w.assign()
		}, "Fallback: wait +KubeVipFault"},
	}.run(t)
}

func TestWhatKubeVipWouldNotDo(t *testing.T) {
	slice := func(name, version string, on ...string) *discoveryv1.EndpointSlice {
		s := feed.Endpoints(web, on...)
		s.Name, s.ResourceVersion = name, version
		return s
	}
	cases{
		"a DHCP address stays": {
			func(w *world) {
				w.heldBy("n3")
				w.annotate("kube-vip.io/loadbalancerIPs=0.0.0.0", "kubeVipBalancePriority=n2, n3")
			},
			"Stuck: wait +Pinned"},
		"so does one with dynamic DNS": {
			func(w *world) {
				w.heldBy("n3")
				w.annotate("kube-vip.io/ddns=true", "kubeVipBalancePriority=n2, n3")
			},
			"Stuck: wait +Pinned"},
		"so does one that kube-vip preserves": {func(w *world) {
			w.kubeVips(nodes, "svc_election=true", "vip_preserve_on_leadership_loss=true")
			w.heldBy("n2")
		}, "Stuck: wait +Pinned"},
		"a node that left the new Lease to another is passed over": {
			func(w *world) { w.take(); w.pass(6); w.Renew(web, "n2") },
			"Moving: record backing off n3 (FailedPickup) +FailedPickup"},
		"also if the balancer first looks after the new holder's first renewal": {
			func(w *world) { w.take(); w.pass(6); w.Renew(web, "n2"); w.Renew(web, "n2") },
			"Moving: record backing off n3 (FailedPickup) +FailedPickup"},
		"or began to wait a moment later than the gate": {
			func(w *world) { w.take(); w.pass(4.8); w.Renew(web, "n2") },
			"Moving: record backing off n3 (FailedPickup) +FailedPickup"},
		"but not if it had no time to claim it": {
			func(w *world) { w.take(); w.pass(4.3); w.Renew(web, "n2") }, "Moving: wait or a renewal"},
		"however late the balancer looks": {
			func(w *world) { w.take(); w.pass(0.3); w.Renew(web, "n2"); w.pass(6); w.Renew(web, "n2") },
			`Moving: Handover(LowerPriority) writes "kube-vip-balancer:n3" for 9 s`},
		"a node that was passed over so is not handed the Lease": {
			func(w *world) { w.take(); w.pass(6); w.Renew(web, "n2"); w.take(); w.heldBy("n2") }, "Fallback: wait for 30.0 s"},
		"an interface that only others report": {func(w *world) {
			w.withAgents()
			w.annotate("kube-vip.io/serviceInterface=eth1")
			w.report("n2", func(r *record.Report) { r.Links[0].Name = "eth1" })
		}, `Moving: Failover(LinkDown) writes "n2" for 15 s`},
		"a change of policy wakes it": {func(w *world) {
			w.underPolicyCluster(web, "kubeVipBalancePriority=n3, n2, n1")
			w.heldBy("n3")
			w.pods("n1", "n2")
			w.annotate()
			w.take()
			w.pass(1)
		}, "Moving: annotate kube-vip-balancer.io/wake for 3.9 s"},
		"so does the deletion of a slice, if its renewals end": {func(w *world) {
			w.Apply(slice("old", "1"), slice("web", "2", nodes...))
			w.heldBy("n3")
			w.Remove(slice("old", "1"))
			w.take()
			w.pass(3)
		}, "Placed: annotate kube-vip-balancer.io/wake"},
		"so does a Lease that nobody claims": {
			func(w *world) { w.Renew(web, ""); w.take(); w.pass(5) }, "Unheld: annotate kube-vip-balancer.io/wake"},
		"also that of a new Service, whose only listed node has not picked it up": {func(w *world) {
			w.heldBy("n3")
			service := feed.Service(web, address, "kubeVipBalancePriority=n2")
			service.CreationTimestamp.Time, service.Status = w.Clock.Now(), corev1.ServiceStatus{}
			w.Apply(service)
			w.pods("n1", "n2")
			w.take()
			w.pass(5)
			w.take()
			w.take()
			w.pass(5)
		}, "Unheld: annotate kube-vip-balancer.io/wake for 25.0 s +UnlistedNode"},
		"but only once": {func(w *world) { w.Renew(web, ""); w.take(); w.pass(5); w.take() }, "Unheld: wait"},
		"it knows only the latest slice": {func(w *world) {
			w.heldBy("n3")
			w.Apply(slice("web", "7", "n2"), slice("more", "12", "n1"))
		}, `Moving: Failover(NoReadyEndpoint) writes "n1" for 15 s`},
		"and takes an endpoint that does not say serving for down": {func(w *world) {
			w.heldBy("n3")
			handWritten := feed.Endpoints(web, "n2", "n1")
			handWritten.Endpoints[0].Conditions = discoveryv1.EndpointConditions{Ready: new(true)}
			w.Apply(handWritten)
		}, `Moving: Failover(NoReadyEndpoint) writes "n1" for 15 s`},
		"another fleet's nodes do not count": {func(w *world) {
			w.kubeVips([]string{"n2"}, "svc_election=true", "svc_namespace=other")
			w.heldBy("n3")
			w.pods("n1", "n2")
		}, `Moving: Failover(NoReadyEndpoint) writes "n1" for 15 s`},
		"a killed one may have left the address": {func(w *world) {
			w.heldBy("n3")
			w.assign()
			pod := feed.KubeVip("n3", "v1.2.3")
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "kube-vip", State: corev1.ContainerState{
				Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, FinishedAt: metav1.NewTime(w.Clock.Now())},
			}}}
			w.Apply(pod)
			w.Clock.Step(2 * time.Second)
			w.heldBy("n2")
			w.assign()
		}, "Fallback: wait +AddressLeftBehind"},
		"an agent sees that it has": {func(w *world) {
			w.withAgents()
			w.facts.ReadOnly = true
			w.says("n1", record.VIPReport{Stray: true})
		}, "TwoNodes: wait +AddressLeftBehind"},
		"or that the holder has not": {func(w *world) {
			w.withAgents()
			w.facts.ReadOnly = true
			w.says("n3", record.VIPReport{Missing: true})
		}, "Unheld: wait"},
	}.run(t)
}
