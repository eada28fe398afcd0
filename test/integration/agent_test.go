package integration

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// agentSite is a site whose nodes run kube-vip, and agents in memory. Agents anywhere change what the commands print
// and what the balancer writes, so it is never on the common bed.
type agentSite struct {
	*site
	agents map[string]*standin.Agent
}

func newAgentSite(t *testing.T, b *bed.Bed, withAgent ...string) *agentSite {
	s := &agentSite{newSite(t, b), map[string]*standin.Agent{}}
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2", "n3")
	s.startAgents(bed.AgentSpec{}, withAgent...)
	return s
}

func (s *agentSite) startAgents(spec bed.AgentSpec, nodes ...string) {
	s.Helper()
	for _, node := range nodes {
		agent, err := s.nodes[node].StartAgent(s.Context(), s.segment, spec)
		s.Must(err)
		s.Cleanup(agent.Kill)
		s.agents[node] = agent
	}
}

// awaitAnnouncer waits until the VIP is on the node alone, clients have been told, and the other checks pass.
func (s *agentSite) awaitAnnouncer(announcer v1alpha1.Announcer, service, node string, checks ...func() error,
) (a *v1alpha1.VIPAssignment) {
	s.Helper()
	s.Eventually(func() (err error) {
		a, err = s.Assignment(s.Context(), s.vips[service])
		for _, check := range checks {
			err = errors.Join(err, check())
		}
		ready := meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionReady)
		return errors.Join(err, s.isOn(service, node)(),
			bedtest.Equal("the assignment", s.short(fmt.Sprint(a.Spec.AnnouncedBy, " ", a.Spec.Holder, " ", ready)),
				fmt.Sprint(announcer, " ", node, " true")),
			bedtest.Equal("the last announcer", s.short(s.segment.LastAnnouncer(s.vips[service])), node))
	})
	s.startPath(service)
	return a
}

// announcedBy also waits for the Lease.
func (s *agentSite) announcedBy(announcer v1alpha1.Announcer, service, node string) *v1alpha1.VIPAssignment {
	s.Helper()
	return s.awaitAnnouncer(announcer, service, node, s.holderIs(service, node))
}

// answeredBy is for an agent that no Lease need follow.
func (s *agentSite) answeredBy(service, node string) {
	s.Helper()
	s.awaitAnnouncer(v1alpha1.Agent, service, node)
}

// agentWeb is web, and also waits until the agent on n3 announces it and the standby has heard n3.
func (s *agentSite) agentWeb(annotations ...string) {
	s.Helper()
	s.web(annotations...)
	s.announcedBy(v1alpha1.Agent, "web", "n3")
	s.Eventually(func() error {
		return bedtest.Equal("n2 has heard n3", s.agents["n2"].Hears(s.name("n3")), true)
	})
}

func (s *agentSite) movedTo(node, move string) {
	s.Helper()
	last := s.announcedBy(v1alpha1.Agent, "web", node).Status.Moves[0]
	s.Must(bedtest.Equal("the last move", s.short(last.Kind, last.From, last.Reason), move))
}

// playAgentMoves gives each of its tests agents on the nodes that it names.
func (st stage) playAgentMoves() {
	t, b, balancer := st.t, st.bed, st.balancer
	run := func(name, withAgent string, test func(s *agentSite, in string)) {
		t.Run("agents move VIPs "+name, func(t *testing.T) {
			t.Parallel()
			s := newAgentSite(t, b, strings.Fields(withAgent)...)
			test(s, " -n "+s.namespace)
		})
	}

	run("for a pod's failure, a failback, an edit and a drain", "n1 n2 n3", func(s *agentSite, in string) {
		s.agentWeb(failback, "manual")
		s.run("explain web"+in, 0, "Holder: n3 Standby: n2 Announcer: Agent")
		s.MetricBecomes(balancer, 1, "vip_announced_by_agent", "namespace", s.namespace)

		s.setReady("web-n3", false)
		s.movedTo("n2", "Failover n3 NoReadyEndpoint")
		s.setReady("web-n3", true)
		s.reports("status"+in, "n2 n3 FailbackHeld Failover from n3 (NoReadyEndpoint)", "ago Agent n3")

		s.run("failback web"+in, 0, "has moved from n2 to n3")
		s.Must(bedtest.Equal("the last announcer", s.short(s.segment.LastAnnouncer(s.vips["web"])), "n3"))
		s.movedTo("n3", "Handover n2 LowerPriority")

		s.annotate("web", priority, s.name("n1, n2, n3"))
		s.movedTo("n1", "Handover n3 LowerPriority")

		drain := s.start("drain n1" + appPods)
		s.stopWhenEvicted("web-n1")
		s.Must(bedtest.Equal("the last announcer", s.short(s.segment.LastAnnouncer(s.vips["web"])), "n2"))
		drain.ends(0, "moves to n2 n1 pod", "has been announced by n2", "Drained n1")
		s.movedTo("n2", "Handover n1 NodeEvacuating")
		s.tookPath("web", "n3 n2 n3 n1 n2")
	})

	run("and the balancer confirms a takeover", "n1 n2 n3", func(s *agentSite, _ string) {
		s.agentWeb()
		// Its kubelet and its kube-vip live on, so that the balancer has only the standby's word.
		s.agents["n3"].Kill()
		s.segment.SetCarrier(s.name("n3"), false)
		s.getsEvent("web", "Takeover", "from n3 to n2")
		s.Must(bedtest.Equal("the first node after n3", s.short(s.segment.Path(s.vips["web"])[s.pathStart["web"]+1]), "n2"))
	})

	run("when a node dies", "n1 n2 n3", func(s *agentSite, in string) {
		s.agentWeb()
		s.Must(s.nodes["n3"].Die())
		s.movedTo("n2", "Takeover n3 NodeSilent")
		s.reports("status"+in, "n2 n2 Fallback Takeover from n3 (NodeSilent)", "ago Agent n1")
		s.tookPath("web", "n3 n2")
	})

	run("and fence the former holder although the Service opts out", "n1 n2 n3", func(s *agentSite, _ string) {
		s.agentWeb()
		s.annotate("web", priority, s.name("n1"))
		s.announcedBy(v1alpha1.Agent, "web", "n1")
		moved := len(s.segment.History(s.vips["web"]))
		s.optOut("web")
		s.Eventually(func() error {
			_, err := s.Assignment(s.Context(), s.vips["web"])
			return bedtest.Equal("the assignment is gone", apierrors.IsNotFound(err), true)
		})
		s.Throughout(timings.RetryPeriod, s.isOn("web", "n1"))
		for _, change := range s.segment.History(s.vips["web"])[moved:] {
			s.Must(bedtest.Equal("the holders", s.short(change.Holders...), "n1"))
		}
	})

	run("and each one's Lease is owned by its Node", "n3", func(s *agentSite, _ string) {
		node, err := s.Clientset.CoreV1().Nodes().Get(s.Context(), s.name("n3"), metav1.GetOptions{})
		s.Must(err)
		s.Eventually(func() error {
			leases := s.Clientset.CoordinationV1().Leases(bed.AgentNamespace)
			lease, err := leases.Get(s.Context(), node.Name, metav1.GetOptions{})
			owned := len(lease.OwnerReferences) == 1 && lease.OwnerReferences[0].UID == node.UID
			return errors.Join(err, bedtest.Equal("the Node owns it", owned, true))
		})
	})

	run("and the balancer overrules a takeover without a witness", "n2 n3", func(s *agentSite, _ string) {
		s.agentWeb()
		s.segment.Part(s.name("n2"), s.name("n3"), true)
		s.getsEvent("web", "TakeoverOverruled", "n3 is alive and keeps it")
		s.announcedBy(v1alpha1.Agent, "web", "n3")
		s.getsEvent("web", "HolderUnheard", "The standby n2 has never heard n3")
		s.MetricBecomes(balancer, 1, "vip_holder_unheard", "namespace", s.namespace)
		s.tookPath("web", "n3 n2")
		s.Must(bedtest.Differs(nil, s.notes("web", "Takeover")))
	})

	run("past a node whose link is down", "n1 n2 n3", func(s *agentSite, in string) {
		s.agentWeb()
		s.segment.SetCarrier(s.name("n2"), false)
		s.reports("explain web"+in, "Standby: n1", "n2 LinkDown")
		s.run("status --by-node"+in, 0, "n2 0 0 LinkDown Ready", "n3 1 1 Ready Ready")
		s.MetricBecomes(balancer, 1, "node_link_down", "node", s.name("n2"))
		s.setReady("web-n3", false)
		s.movedTo("n1", "Failover n3 NoReadyEndpoint")
		s.tookPath("web", "n3 n1")
	})

	run("but not that of a node without an agent", "n2 n3", func(s *agentSite, in string) {
		s.agentWeb()
		s.addService(bed.ServiceSpec{Name: "old", App: "web", Priority: "n1, n2"})
		s.announcedBy(v1alpha1.KubeVip, "old", "n1")
		s.run("status"+in, 0, "old: kube-vip announces the VIP: no agent runs on n1")
		s.run("status --by-node"+in, 0, "n1 1 1 Ready Missing")
		s.run("drain n1 --vips-only --dry-run", 0, "moves to n2, in a timed handover", "no agent runs on n1")
		s.announcedBy(v1alpha1.Agent, "web", "n3")

		s.agents["n3"].Kill()
		s.getsEvent("web", "AgentLost", "The agent on n3 has stopped reporting")
		s.reports("status --by-node"+in, "n3 1 1 Ready Lost")
		s.announcedBy(v1alpha1.Agent, "web", "n3")
		s.MetricBecomes(balancer, 0, "agent_up", "node", s.name("n3"))
		s.Must(bedtest.Equal("n2 has had the VIP",
			strings.Contains(s.short(s.segment.Path(s.vips["web"])[s.pathStart["web"]:]...), "n2"), false))
	})

	run("but not off a node that cannot fence", "n1 n2", func(s *agentSite, in string) {
		s.startAgents(bed.AgentSpec{CannotFence: "no egress hook"}, "n3")
		s.agentWeb()
		s.getsEvent("web", "CannotFence", "no egress hook")
		s.run("status"+in, 0, "The agent on n3 cannot fence (no egress hook)")
		s.MetricBecomes(balancer, 1, "agent_cannot_fence", "node", s.name("n3"))
		s.run("drain n3 --vips-only", 0, "timed handover that resets connections: the agent on n3 cannot fence",
			"is moving to n2", "has been announced by n2")
		s.Must(s.isOn("web", "n2")())
		s.movedTo("n2", "Handover n3 NodeEvacuating")
	})
}

func TestAgentsThroughABalancersLife(t *testing.T) {
	s, ctx := newAgentSite(t, ownBed(t)), t.Context()
	s.product(s.StartWebhook(ctx))
	balancer := s.product(s.StartBalancer(ctx, "--leader-elect"))
	s.web()
	s.diagnoses("NoAgents NoCertManager", "agent.enabled", "kubectl -n kube-vip-balancer-agent describe daemonsets,pods")

	t.Log("A dry run announces nothing.")
	s.Must(balancer.Stop())
	dryRun := s.product(s.StartBalancer(ctx, "--leader-elect", "--dry-run"))
	s.startAgents(bed.AgentSpec{}, "n3")
	s.annotate("web", priority, s.name("n2, n3, n1"))
	s.getsEvent("web", "DryRun", "from n3 to n2")
	s.reports("status -A", "kube-vip announces the VIP: no balancer has given it to the agent on n3")
	s.diagnoses("DryRun NoCertManager")
	s.announcedBy(v1alpha1.KubeVip, "web", "n3")
	s.annotate("web", priority, s.name("n3, n2, n1"))

	t.Log("The doctor names each fault of an agent.")
	s.Must(dryRun.Stop(), balancer.Restart(ctx))
	s.announcedBy(v1alpha1.Agent, "web", "n3")
	s.segment.Part(s.name("n2"), s.name("n3"), true)
	s.startAgents(bed.AgentSpec{CannotFence: "no egress hook"}, "n2")
	stranger, vip := s.segment.Interface("stranger"), netip.MustParseAddr(s.vips["web"])
	announcing, fallSilent := context.WithCancel(ctx)
	defer fallSilent()
	go wait.UntilWithContext(announcing, func(context.Context) { _ = stranger.Announce(vip) }, standin.DefaultARPRate/10)
	s.MetricBecomes(balancer, 1, "vip_two_announcers")
	s.diagnoses("AddressConflict AgentMissing CannotFence HolderUnheard NoCertManager TwoAnnouncers",
		"no egress hook", "on n2, try: ping -c 3 -I eth0 10.", `the host with the MAC address \"02:`)
	s.run("status -A", 0, "The standby n2 has never heard n3", "hears that host announce it")
	s.getsEvent("web", "TwoAnnouncers", "hears that host announce it")
	fallSilent()
	s.Must(stranger.Remove(vip))
	// The agent on n3 would remember the stranger for minutes.
	s.agents["n3"].Kill()
	s.startAgents(bed.AgentSpec{}, "n1", "n3")
	s.segment.SetCarrier(s.name("n1"), false)
	s.agents["n2"].Kill()
	s.diagnoses("AgentLost LinkDown NoCertManager")
	s.segment.SetCarrier(s.name("n1"), true)
	s.segment.Part(s.name("n2"), s.name("n3"), false)
	s.startAgents(bed.AgentSpec{}, "n2")
	s.diagnoses("NoCertManager")

	t.Log("Neither deleting every assignment nor the balancer's end moves the VIP.")
	deleted, changes := s.announcedBy(v1alpha1.Agent, "web", "n3").UID, len(s.segment.History(s.vips["web"]))
	s.Must(s.Client.DeleteAllOf(ctx, &v1alpha1.VIPAssignment{}))
	rebuilt := s.announcedBy(v1alpha1.Agent, "web", "n3").UID
	s.Must(bedtest.Equal("the assignment is a new one", rebuilt != deleted, true))
	s.run("release", 1, "a balancer is running", "--replicas=0")
	balancer.Kill()
	s.reports("status -A", "n3 n3 Placed", "Agent n2", "no balancer is running")
	s.Must(bedtest.Equal("changes on the network", len(s.segment.History(s.vips["web"])), changes))

	t.Log("Without a balancer the agents follow the pods, until they are told to leave all to kube-vip.")
	s.setReady("web-n3", false)
	s.reports("status -A", "n2 n2", "Agent")
	s.Eventually(s.isOn("web", "n2"))
	s.setReady("web-n3", true)
	s.run("release", 0, "VIPs left to kube-vip: 1")
	s.reports("status -A", "KubeVip")

	t.Log("Agents that are turned off are no finding.")
	s.product(s.StartBalancer(ctx, "--leader-elect", "--agents=false"))
	s.announcedBy(v1alpha1.KubeVip, "web", "n3")
	s.diagnoses("NoCertManager")
	s.run("status --by-node", 0, "n3 1 1 Ready Off")
}
