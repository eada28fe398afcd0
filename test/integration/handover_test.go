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

func TestManualHoldsOnlyTheReturnToARecoveredNode(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "Manual")
	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	s.setReady("web-n3", true)
	s.getsEvent("web", "FailbackHeld", "stays on n2")
	// Retyping the same list is no edit.
	s.annotate("web", priority, s.name("n3,n2,n1,"))
	s.Throughout(3*time.Second, s.holderIs("web", "n2"))

	s.annotate("web", priority, s.name("n1, n2, n3"))
	s.settlesOn("web", "n1")
	s.Must(s.nodes["n1"].Update(t.Context(), func(n *corev1.Node) { n.Spec.Unschedulable = true }))
	s.settlesOn("web", "n2")
	s.Must(s.nodes["n2"].Update(t.Context(), func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, "kubeVipBalanceEvacuate", "test")
	}))
	s.settlesOn("web", "n3")
	s.getsEvent("web", "Handover", "(n2: NodeEvacuating, ")
	s.tookPath("web", "n3 n2 n1 n2 n3")
}

func TestAFlappingPodDoesNotGetTheVIPBack(t *testing.T) {
	s := sharedSite(t)
	s.web(failback, "4s")
	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	for flap := range 8 {
		s.setReady("web-n3", flap%2 == 0)
		s.Throughout(time.Second, s.holderIs("web", "n2"))
	}
	s.setReady("web-n3", true)
	s.settlesOn("web", "n3")
}

func TestAHandoverIsCalledOffWhenItsTargetFails(t *testing.T) {
	s := sharedSite(t)
	s.web()
	s.annotate("web", priority, s.name("n2, n3"))
	s.Eventually(s.holderIs("web", "kube-vip-balancer:n2"))
	s.setReady("web-n2", false)
	s.getsEvent("web", "HandBack", "from n2 to n3")
	s.Throughout(calm, s.isOn("web", "n3"))
}

func TestAHandoverFinishesEarlyWhenTheOldHolderFails(t *testing.T) {
	s := slowSite(t)
	s.web()
	s.annotate("web", priority, s.name("n2, n3"))
	s.Eventually(s.holderIs("web", "kube-vip-balancer:n2"))
	begun := s.record("web").Move
	// A kube-vip that is alive would release the Lease, and so finish the handover with no help from the balancer.
	s.Must(s.nodes["n3"].Die())
	s.Must(s.nodes["n3"].SetReady(t.Context(), false))
	s.settlesOn("web", "n2")
	s.tookPath("web", "n3 n2")
	if written := s.record("web").Move.Stamp; !written.After(begun.Stamp) || !written.Before(begun.SwitchAt) {
		t.Errorf("the last write was at %v, want one between %v and %v", written, begun.Stamp, begun.SwitchAt)
	}
}

func TestManualFollowsTheLastOfTwoEditsWithinOneHandover(t *testing.T) {
	s := slowSite(t)
	s.web(failback, "manual")
	s.annotate("web", priority, s.name("n2, n1, n3"))
	s.Eventually(s.holderIs("web", "kube-vip-balancer:n2"))
	s.annotate("web", priority, s.name("n1, n2, n3"))
	s.settlesOn("web", "n1")
	s.Must(bedtest.Equal("held failbacks", len(s.notes("web", "FailbackHeld")), 0))
}

func TestOptingOutInMidHandoverLeavesTheLeaseClean(t *testing.T) {
	s := sharedSite(t)
	s.web()
	s.annotate("web", priority, s.name("n2, n3"))
	s.Eventually(s.holderIs("web", "kube-vip-balancer:n2"))
	s.optOut("web")
	s.Eventually(func() error { return bedtest.Equal("annotations", len(s.lease("kubevip-web").Annotations), 0) })
	s.Eventually(s.holderIs("web", "n3"))
	s.Throughout(calm, s.isOn("web", "n3"))
}

func TestAKubeVipThatNeverCompetesAgainIsNotUsedUp(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	s.startKubeVips(bed.KubeVIPSpec{Version: "v1.2.1"}, "n1", "n2", "n3")
	s.web()
	s.annotate("web", priority, s.name("n2, n3, n1"))
	s.settlesOn("web", "n2")
	s.getsEvent("web", "KubeVipFault", "run: kubectl -n kube-system delete pod "+s.short(s.nodes["n3"].KubeVIPPodName()))

	s.annotate("web", priority, s.name("n1, n2, n3"))
	s.getsEvent("web", "KubeVipFault", "no node would be left to fail over to")
	s.Throughout(3*time.Second, s.holderIs("web", "n2"))
}

func TestUnderPolicyClusterTheVIPFollowsMarkedPods(t *testing.T) {
	s := sharedSite(t)
	s.addPods("web", "n1", "n2")
	s.Must(s.AddPod(t.Context(), bed.PodSpec{
		Namespace: s.namespace, Name: "web-n3", Node: s.name("n3"), App: "web",
		Annotations: pairs("kubeVipBalanceIP", "false"),
	}))
	s.addService(bed.ServiceSpec{
		Priority: "n3, n2, n1", Policy: corev1.ServiceExternalTrafficPolicyCluster, Annotations: pairs(failback, "manual"),
	})
	s.settlesOn("web", "n2")
	s.setReady("web-n2", false)
	s.settlesOn("web", "n1")
	s.getsEvent("web", "Handover", "(n2: NoMarkedPod, ")
}

func TestASpreadGroupStaysEven(t *testing.T) {
	s := sharedSite(t)
	s.addPods("web", "n1", "n2", "n3")
	for i := range 6 {
		s.addService(bed.ServiceSpec{
			Name: fmt.Sprint("web-", i), App: "web", Priority: "site=" + s.namespace,
			Annotations: pairs(spread, "edge", failback, "1s"),
		})
	}
	balanced := func(want string) {
		t.Helper()
		s.Eventually(func() error {
			load := map[string]int{}
			for _, vip := range s.vips {
				load[s.short(s.segment.Holders(vip)...)]++
			}
			return bedtest.Equal("load", fmt.Sprint(load), want)
		})
	}
	balanced("map[n1:2 n2:2 n3:2]")
	s.setReady("web-n3", false)
	balanced("map[n1:3 n2:3]")
	s.setReady("web-n3", true)
	balanced("map[n1:2 n2:2 n3:2]")
}

// kube-vip-watcher's own example: one StatefulSet behind three Local Services, for round-robin DNS.
func TestKubeVipWatchersSetupWorksUnchanged(t *testing.T) {
	s := sharedSite(t)
	lists := []string{"n1, n2, n3", "n2, n3, n1", "n3, n1, n2"}
	for i, list := range lists {
		s.Must(s.AddPod(t.Context(), bed.PodSpec{
			Namespace: s.namespace, Name: fmt.Sprint("echo-", i), Node: s.name(list[:2]), App: "echo",
			Annotations: pairs("kubeVipBalanceIP", "true"),
		}))
	}
	for i, list := range lists {
		service := s.object(bed.ServiceSpec{Name: fmt.Sprint("echo-", i), App: "echo", Priority: list})
		service.Labels, service.Spec.LoadBalancerIP = pairs("app", "echo"), s.vips[service.Name]
		s.Must(s.Client.Create(t.Context(), service))
		s.settlesOn(service.Name, list[:2])
	}
	s.Must(s.DeletePod(t.Context(), s.namespace, "echo-1"))
	s.settlesOn("echo-1", "n3")
	s.Must(s.AddPod(t.Context(), bed.PodSpec{
		Namespace: s.namespace, Name: "echo-1", Node: s.name("n2"), App: "echo",
		Annotations: pairs("kubeVipBalanceIP", "true"),
	}))
	s.settlesOn("echo-1", "n2")
	s.tookPath("echo-0", "n1")
	s.tookPath("echo-1", "n2 n3 n2")
	s.tookPath("echo-2", "n3")
}
