package move_test

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

const manual = "kubeVipBalanceFailback=manual"

type cases map[string]struct {
	arrange func(*world)
	want    string
}

func (c cases) run(t *testing.T) {
	for name, test := range c {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			test.arrange(w)
			if step := w.next(); w.describe(step) != test.want || step.Reason == "" {
				t.Errorf("got  %s (the VIP %s)\nwant %s", w.describe(step), step.Reason, test.want)
			}
		})
	}
}

func silent(w *world, node string, unreachable bool) {
	w.Publish(record.State{Silent: map[string]record.Silence{node: {Unreachable: unreachable}}})
}

func TestAtRest(t *testing.T) {
	cases{
		"first sight":  {func(w *world) { w.Renew(web, "n3") }, "Placed: record"},
		"recorded":     {func(w *world) { w.heldBy("n3") }, "Placed: wait"},
		"a standby":    {func(w *world) { w.Renew(web, "n3"); w.facts.ReadOnly = true }, "Placed: wait"},
		"second best":  {func(w *world) { w.pods("n1", "n2"); w.heldBy("n2") }, "Fallback: wait"},
		"held by none": {func(w *world) { w.heldBy("laptop") }, "LeftAlone: wait +ForeignHolder"},
		"unlisted, with a typo": {
			func(w *world) { w.annotate("kubeVipBalancePriority=n9"); w.heldBy("n3") },
			"Fallback: wait +UnknownNode +UnlistedNode"},
		"a wrong vipHost, at first": {
			func(w *world) { w.annotate("kube-vip.io/vipHost=n1"); w.heldBy("n3") }, "Placed: wait for 5.0 s"},
		"a wrong vipHost, later": {
			func(w *world) { w.annotate("kube-vip.io/vipHost=n1"); w.heldBy("n3"); w.pass(5) },
			"Placed: annotate kube-vip.io/vipHost"},
		"a vipHost that is put back": {
			func(w *world) { w.annotate("kube-vip.io/vipHost=n1"); w.heldBy("n3"); w.pass(5); w.take() }, "Placed: wait"},
	}.run(t)
}

func TestWithoutALease(t *testing.T) {
	created := func(w *world, nodes ...string) {
		service := feed.Service(web, address, "kubeVipBalancePriority=n3")
		service.CreationTimestamp, service.Status = metav1.NewTime(w.Clock.Now()), corev1.ServiceStatus{}
		w.Apply(service)
		w.pods(nodes...)
		w.take()
	}
	cases{
		"just now":             {func(w *world) {}, "NoLease: wait for 10.0 s"},
		"for long":             {func(w *world) { w.take(); w.pass(10) }, "NoLease: wait +NoLease"},
		"pods that start":      {func(w *world) { created(w); w.pass(60) }, "NoLease: wait for 60.0 s"},
		"an unlisted pod":      {func(w *world) { created(w, "n1"); w.pass(60) }, "NoLease: wait for 60.0 s"},
		"a slow pod, at last":  {func(w *world) { created(w); w.pass(60); w.pods("n3") }, "NoLease: wait for 10.0 s"},
		"pods that never came": {func(w *world) { created(w); w.pass(120) }, "NoLease: wait +NoAbleNode"},
		"election off": {func(w *world) {
			for _, node := range []string{"n1", "n2", "n3"} {
				w.Apply(feed.KubeVip(node, "v1.2.3", "svc_enable=true"))
			}
		}, "ElectionOff: wait +ElectionOff"},
	}.run(t)
}

// A kube-vip that restarts takes its own Lease again and renews at once, so its deadline would start a period early.
func TestAHandoverWaitsOutARestart(t *testing.T) {
	renewals := func(gaps ...float64) func(*world) {
		return func(w *world) {
			w.heldBy("n3")
			for _, gap := range gaps {
				w.pass(gap)
				w.Renew(web, "n3")
			}
			w.annotate("kubeVipBalancePriority=n2, n1, n3")
		}
	}
	const begins = `Moving: Handover(LowerPriority) writes "kube-vip-balancer:n2" for 9 s`
	cases{
		"steady renewals":        {renewals(2, 2), begins},
		"the first after a gap":  {renewals(2, 2, 9), "Moving: wait or a renewal"},
		"the second after a gap": {renewals(2, 2, 9, 0.02), begins},
	}.run(t)
}

func TestFailover(t *testing.T) {
	cases{
		"the target is probed first": {
			func(w *world) { w.heldBy("n3"); w.pods("n1", "n2"); w.unchecked = true }, "Moving: check n2 TargetAnswers"},
		"the pod fails": {
			func(w *world) { w.heldBy("n3"); w.pods("n1", "n2") }, `Moving: Failover(NoReadyEndpoint) writes "n2" for 15 s`},
		"the second best is silent": {
			func(w *world) { w.heldBy("n3"); w.pods("n1", "n2"); silent(w, "n2", false) },
			`Moving: Failover(NoReadyEndpoint) writes "n1" for 15 s`},
		"probes are filtered": {
			func(w *world) { w.heldBy("n3"); w.pods("n1", "n2"); w.dead = "n2" },
			`Moving: Failover(NoReadyEndpoint) writes "n2" for 15 s`},
		"nowhere to go": {func(w *world) { w.heldBy("n3"); w.pods() }, "Stuck: wait or a renewal +NoAbleNode"},
		"off the network": {
			func(w *world) { w.heldBy("n3"); silent(w, "n3", true) },
			`Moving: EarlyFailover(NodeSilent) writes "n2" for 15 s`},
		"we may be the ones cut off": {
			func(w *world) { w.heldBy("n3"); silent(w, "n3", true); w.dead = "n2" }, "Moving: wait for 1.0 s"},
		"silent, but it may serve": {
			func(w *world) { w.heldBy("n3"); silent(w, "n3", false) }, "Moving: wait for 15.0 s or a renewal"},
		"the Lease runs out": {
			func(w *world) { w.heldBy("n3"); w.pass(15) },
			`Moving: Failover(LeaseExpired) writes "n2" for 15 s backing off n3 (LeaseExpired)`},
		"after an API outage": {
			func(w *world) { w.heldBy("n3"); w.pass(15); w.facts.APITroubleAt = w.Clock.Now() }, "Placed: wait"},
		"its kube-vip pod goes": {
			func(w *world) { w.heldBy("n3"); w.Remove(feed.KubeVip("n3", "")) },
			`Moving: Failover(KubeVipAbsent) writes "n2" for 15 s`},
		"released by a failed pod": {
			func(w *world) { w.heldBy("n3"); w.Renew(web, ""); w.pods("n1", "n2") },
			`Moving: Failover(NoReadyEndpoint) writes "n2" for 15 s`},
		"released, and may be reclaimed": {func(w *world) { w.heldBy("n3"); w.Renew(web, "") }, "Unheld: wait for 1.3 s"},
		"released, and not reclaimed": {
			func(w *world) { w.heldBy("n3"); w.Renew(web, ""); w.pass(1.3) },
			`Moving: Failover(StoppedCompeting) writes "n2" for 15 s backing off n3 (StoppedCompeting)`},
		"released long ago": {func(w *world) { w.heldBy("n3"); w.Renew(web, ""); w.pass(5) }, "Unheld: wait for 4.9 s"},
		"our write is blanked": {
			func(w *world) { w.heldBy("n3"); w.pods("n1", "n2"); w.take(); w.Renew(web, "") },
			`Moving: Failover(NoReadyEndpoint) writes "n2" for 15 s`},
		"awaiting the pickup": {func(w *world) { w.heldBy("n3"); w.pods("n1", "n2"); w.take() }, "Moving: wait for 4.9 s"},
		"the target fails too": {
			func(w *world) { w.heldBy("n3"); w.pods("n1", "n2"); w.take(); w.pods("n1") },
			`Moving: Failover(NoReadyEndpoint) writes "n1" for 15 s`},
		"no pickup": {
			func(w *world) { w.heldBy("n3"); w.pods("n1", "n2"); w.take(); w.pass(4.9) },
			`Moving: Release(FailedPickup) writes "" for 1 s backing off n2 (FailedPickup)`},
	}.run(t)
}

func TestHandover(t *testing.T) {
	edited := func(w *world) { w.heldBy("n3"); w.annotate("kubeVipBalancePriority=n2, n3") }
	careful := func(w *world) { w.dead = "n2"; w.handingOver(); w.pass(4.9); w.take() }
	cases{
		"the target is checked first": {func(w *world) { edited(w); w.unchecked = true }, "Moving: check n2 KubeVipLives"},
		"a placeholder":               {edited, `Moving: Handover(LowerPriority) writes "kube-vip-balancer:n2" for 9 s`},
		"to a target in doubt": {
			func(w *world) { edited(w); w.dead = "n2" },
			`Moving: Handover(LowerPriority) writes "kube-vip-balancer:n2" for 9 s carefully`},
		"a renewal is late":           {func(w *world) { edited(w); w.pass(2.4) }, "Moving: wait or a renewal"},
		"the holder has yet to renew": {func(w *world) { w.Renew(web, ""); w.Renew(web, "n1") }, "Moving: wait or a renewal"},
		"without a balancer": {
			func(w *world) { edited(w); w.unchecked, w.facts.Inactive = true, "none runs" }, "Stuck: check n2 KubeVipLives"},
		"before the switch": {func(w *world) { w.handingOver() }, "Moving: wait for 11.0 s"},
		"the switch": {
			func(w *world) { w.handingOver(); w.pass(11) }, `Moving: Handover(LowerPriority) writes "n2" for 15 s`},
		"the old holder fails": {
			func(w *world) { w.handingOver(); w.pods("n1", "n2") }, `Moving: Handover(LowerPriority) writes "n2" for 15 s`},
		"the target fails": {
			func(w *world) { w.handingOver(); w.pods("n1", "n3") }, `Moving: HandBack(NoReadyEndpoint) writes "n3" for 15 s`},
		"both fail": {
			func(w *world) { w.handingOver(); w.pods("n1") }, `Moving: Failover(NoReadyEndpoint) writes "n1" for 15 s`},
		"the edit is undone": {
			func(w *world) { w.handingOver(); w.annotate() }, `Moving: HandBack(LowerPriority) writes "n3" for 15 s`},
		"a careful one is not picked up": {
			func(w *world) { careful(w); w.pass(4.9) },
			`Moving: HandBack(FailedPickup) writes "n3" for 15 s backing off n2 (FailedPickup)`},
		"a second edit, with failback manual": {func(w *world) {
			w.handingOver(manual)
			w.annotate(manual, "kubeVipBalancePriority=n1, n2, n3")
			w.pass(11)
			w.take()
			w.Renew(web, "n2")
			w.Renew(web, "n2")
		}, `Moving: Handover(LowerPriority) writes "kube-vip-balancer:n1" for 9 s`},
		"a shared address": {func(w *world) {
			w.Apply(feed.Service("shop/www", address), feed.Endpoints("shop/www", "n1", "n2", "n3"))
			w.heldBy("n1")
		}, "Stuck: wait +SharedAddress"},
		"the last standby of v1.2.1": {
			func(w *world) { w.Apply(feed.KubeVip("n2", "v1.2.1")); w.pods("n2", "n3"); w.heldBy("n2") },
			"Stuck: wait +KubeVipFault"},
		"a kube-vip that sleeps after a loss": {func(w *world) {
			w.Apply(feed.KubeVip("n3", "v0.8.2", "vip_renewdeadline=10", "vip_retryperiod=2"))
			w.handingOver()
			service := feed.Service(web, address, "kubeVipBalancePriority=n2, n1, n3")
			service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
			w.Apply(service)
			w.pass(11)
			w.take()
			w.pass(2)
		}, "Moving: annotate kube-vip-balancer.io/wake for 2.9 s"},
	}.run(t)
}

func TestFailback(t *testing.T) {
	waited := func(w *world, seconds float64) { w.take(); w.pass(seconds); w.Renew(web, "n2") }
	cases{
		"the due time is recorded": {func(w *world) { w.failedOver() }, "Returning: record for 10.0 s"},
		"before it":                {func(w *world) { w.failedOver(); waited(w, 4) }, "Returning: wait for 6.0 s"},
		"at it": {
			func(w *world) { w.failedOver(); waited(w, 10) },
			`Moving: Handover(LowerPriority) writes "kube-vip-balancer:n3" for 9 s`},
		"a new process goes on waiting": {
			func(w *world) { w.failedOver(); waited(w, 4); w.facts.Memory = move.Memory{} }, "Returning: wait for 6.0 s"},
		"a flap starts it again": {
			func(w *world) { w.failedOver(); waited(w, 8); w.pods("n2"); w.take(); w.pods("n2", "n3") },
			"Returning: record for 10.0 s"},
		"manual": {func(w *world) { w.failedOver(manual) }, "FailbackHeld: wait +FailbackHeld"},
		"manual, but the holder is cordoned": {func(w *world) {
			w.failedOver(manual)
			node := feed.Node("n2")
			node.Spec.Unschedulable = true
			w.Apply(node)
		}, `Moving: Handover(NodeCordoned) writes "kube-vip-balancer:n3" for 9 s`},
		"a steady second best": {func(w *world) {
			w.pods("n1")
			w.heldBy("n1")
			for range 10 {
				w.pods("n1", "n2")
				w.facts.Memory = w.next().Memory // n3 is back before a handover can start
				w.pods("n1", "n2", "n3")
				w.take()
				w.pass(2)
				w.Renew(web, "n1")
			}
		}, `Moving: Handover(LowerPriority) writes "kube-vip-balancer:n2" for 9 s`},
	}.run(t)
}

func TestLeavingALeaseAlone(t *testing.T) {
	optOut := func(w *world) { w.Apply(feed.Service(web, address)) }
	stored := func(w *world, text string) {
		w.heldBy("n3")
		w.WriteLease(web, func(lease *coordinationv1.Lease) { lease.Annotations[record.Key] = text })
	}
	cases{
		"never ours":          {func(w *world) { optOut(w); w.heldBy("n1") }, "Unmanaged: wait"},
		"opted out":           {func(w *world) { w.heldBy("n3"); optOut(w) }, `Unmanaged: abandon to ""`},
		"opted out in a move": {func(w *world) { w.handingOver(); optOut(w) }, `Unmanaged: abandon to "n3"`},
		"a later record":      {func(w *world) { stored(w, `{"v":2}`); w.pods("n1") }, "Unmanaged: wait"},
		"a damaged record":    {func(w *world) { stored(w, `{"v":1,"durationSeconds":-5}`) }, "Placed: record"},
	}.run(t)
}

func TestAKubeVipThatHasGoneIsNotWaitedFor(t *testing.T) {
	cases{
		"the holder is dead, and only a terminating pod is left": {func(w *world) {
			w.heldBy("n3")
			slice := feed.Endpoints(web, "n1", "n3")
			slice.Endpoints[0].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true)}
			w.Apply(slice)
			silent(w, "n3", true)
		}, `Stuck: Release(NodeSilent) writes "" for 1 s +NoAbleNode`},
		"but one that is silent and still serves gets its Lease back": {func(w *world) {
			w.handingOver()
			w.annotate()
			w.take()
			silent(w, "n3", false)
		}, "Moving: wait for 4.9 s"},
		"the old holder restarts in a handover": {func(w *world) {
			pod := feed.KubeVip("n3", "v1.2.3")
			w.Apply(feed.KubeVip("n2", "v1.2.3"), pod)
			w.handingOver()
			pod = pod.DeepCopy()
			pod.UID = "another"
			w.Apply(pod)
		}, `Moving: Handover(LowerPriority) writes "n2" for 15 s`},
	}.run(t)
}
