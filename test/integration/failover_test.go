package integration

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func TestAPodFailsAndReturns(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "3s")
	labels := []string{"namespace", s.namespace, "service", "web"}
	s.MetricBecomes(common.balancer, 1, "vips", "node", s.name("n3"))

	s.failPod("web", "n3")
	s.settlesOn("web", "n2")
	s.Must(bedtest.Equal("duration", *s.lease("kubevip-web").Spec.LeaseDurationSeconds, 12))
	s.getsEvent("web", "Failover", "from n3 to n2 (n3: NoReadyEndpoint, the Service has no ready pod there)")

	returned := time.Now()
	s.setReady("web-n3", true)
	s.MetricBecomes(common.balancer, 0, "vip_on_preferred_node", labels...)
	s.Eventually(s.holderIs("web", "kube-vip-balancer:n3"))
	if waited := time.Since(returned); waited < 3*time.Second {
		t.Errorf("the failback began after %v", waited)
	}
	s.settlesOn("web", "n3")
	s.tookPath("web", "n3 n2 n3")
	s.getsEvent("web", "Handover", "from n2 to n3 (n3 recovered)")
	s.Must(bedtest.Equal("Events", len(s.notes("web", "Failover"))+len(s.notes("web", "Handover")), 2))
	s.MetricBecomes(common.balancer, 1, "vip_on_preferred_node", labels...)
	s.MetricBecomes(common.balancer, 0, "vip_unheld", labels...)
}

func TestADeadNodeIsLeftEarlyAndNotReturnedToWhileItReadsReady(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "immediate")
	s.Must(s.nodes["n3"].Die())
	s.settlesOn("web", "n2")
	s.getsEvent("web", "EarlyFailover", "from n3 to n2 (n3: NodeSilent, ")
	s.MetricBecomes(common.balancer, 1, "node_benched", "node", s.name("n3"))

	// New Services pass the node over too.
	s.defaults(bed.ServiceSpec{Priority: "n3, n1"}, "n1")
	s.addService(bed.ServiceSpec{Name: "late", App: "web", Priority: "n3, n1"})
	s.Throughout(calm, s.holderIs("web", "n2"))
	s.settlesOn("late", "n1")

	s.startKubeVipAfterRevival("n3")
	s.settlesOn("web", "n3")
	s.tookPath("web", "n3 n2 n3")
}

func (s *site) startKubeVipAfterRevival(node string) {
	s.Must(s.nodes[node].Revive(s.Context()))
	s.startKubeVips(bed.KubeVIPSpec{}, node)
}

func TestAHolderCutOffFromTheAPIKeepsItsLeaseUntilItExpires(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "immediate")
	s.nodes["n3"].CutOff()
	s.Throughout(calm, s.holderIs("web", "n3"))
	s.settlesOn("web", "n2")
	s.MetricBecomes(common.balancer, 1, "node_benched", "node", s.name("n3"))
	s.Throughout(calm, s.holderIs("web", "n2"))
	s.Must(bedtest.Equal("early failovers", len(s.notes("web", "EarlyFailover")), 0))
}

func TestOneSilentWitnessIsNotEnough(t *testing.T) {
	s := sharedSite(t)
	s.web()
	// n2 cannot be probed either, as if a firewall stood in the way.
	s.Must(s.nodes["n2"].UpdateStatus(t.Context(), func(n *corev1.Node) { n.Status.Addresses = nil }))
	s.Must(s.nodes["n3"].Die())
	s.Throughout(calm, s.holderIs("web", "n3"))
	// Otherwise the VIP could be on no node for less time than lies between two scrapes.
	resume := s.pauseKubeVipsBut("n3")
	s.MetricBecomes(common.balancer, 1, "vip_unheld", "namespace", s.namespace)
	resume()
	s.settlesOn("web", "n2")
}

func TestAHolderThatIsNoLongerAbleLosesTheVIP(t *testing.T) {
	t.Parallel()
	for reason, fault := range map[string]func(*site) error{
		"NodeNotReady":    func(s *site) error { return s.nodes["n3"].SetReady(s.Context(), false) },
		"NoReadyEndpoint": func(s *site) error { return s.TerminatePod(s.Context(), s.namespace, "web-n3") },
		"KubeVipAbsent":   func(s *site) error { return s.nodes["n3"].DeleteKubeVIPPod(s.Context()) },
		"NodeGone": func(s *site) error {
			return s.Client.Delete(s.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.name("n3")}})
		},
		"StoppedCompeting": func(s *site) error {
			s.kubeVips["n3"].Stop()
			return nil
		},
	} {
		t.Run(reason, func(t *testing.T) {
			s := sharedSite(t)
			s.web(failback, "manual")
			s.Must(fault(s))
			s.getsEvent("web", "Failover", fmt.Sprintf("to n2 (n3: %s, ", reason))
			s.settlesOn("web", "n2")
			s.tookPath("web", "n3 n2")
		})
	}
}

func TestATargetThatDoesNotPickUpIsPassedOverAndNamed(t *testing.T) {
	s := sharedSite(t)
	s.web()
	s.kubeVips["n2"].Kill()
	s.setReady("web-n3", false)
	s.getsEvent("web", "FailedPickup", "run: kubectl -n kube-system delete pod "+s.short(s.nodes["n2"].KubeVIPPodName()))
	s.settlesOn("web", "n1")

	// After a restart of its kube-vip the node counts again.
	s.annotate("web", failback, "immediate")
	s.startKubeVips(bed.KubeVIPSpec{}, "n2")
	s.settlesOn("web", "n2")
}

func TestANodeThatRejoinsWithoutKubeVipIsNotAble(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "immediate")
	s.Must(s.nodes["n3"].Remove(t.Context()))
	s.Must(s.DeletePod(t.Context(), s.namespace, "web-n3"))
	s.settlesOn("web", "n2")

	s.addNode("n3")
	s.addPods("web", "n3")
	s.Throughout(calm, s.holderIs("web", "n2"))
	s.defaults(bed.ServiceSpec{Priority: "n3, n1"}, "n1")

	s.startKubeVips(bed.KubeVIPSpec{}, "n3")
	s.settlesOn("web", "n3")
	s.tookPath("web", "n3 n2 n3")
}

func TestWithNoAbleNodeNothingChanges(t *testing.T) {
	s := sharedSite(t)
	s.addPods("web", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2"})
	s.settlesOn("web", "n3")
	s.Must(s.nodes["n3"].SetReady(t.Context(), false))
	s.getsEvent("web", "NoAbleNode", "NodeNotReady (")
	s.Throughout(3*time.Second, s.holderIs("web", "n3"))

	s.addPods("web", "n1")
	s.settlesOn("web", "n1")
	s.getsEvent("web", "UnlistedNode", "goes to n1")
}

func TestASharedAddressIsLeftToKubeVipAndWhatItLeavesBehindIsNamed(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "immediate")
	s.addPods("xdns", "n1")
	s.addService(bed.ServiceSpec{Name: "xdns", VIP: s.vips["web"]})
	s.Eventually(s.holderIs("xdns", "n1"))

	s.setReady("web-n2", false)
	s.setReady("web-n3", false)
	s.Eventually(s.holderIs("web", "n1"))
	s.getsEvent("web", "KubeVipFault", "run: kubectl -n kube-system delete pod kube-vip-n3")
	s.reports("status -n "+s.namespace, "kube-vip on n3 may still have this address", "delete pod kube-vip-n3")
	s.Must(s.isOn("web", "n1 n3")())
	s.addPods("xdns", "n3")
	s.setReady("web-n3", true)
	s.getsEvent("web", "SharedAddress", "stays on n1")
	s.Throughout(3*time.Second, s.holderIs("web", "n1"))
}
