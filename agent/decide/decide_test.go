package decide

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	ms, second = time.Millisecond, time.Second
	answers    = "answers"
	fences     = "fences"
	neither    = "neither"
)

var (
	start   = time.Unix(1e9, 0)
	address = netip.MustParseAddr("192.0.2.100")
)

// Nodes are n1 to n9.
func macOf(node string) string { return "02:00:00:00:00:0" + node[1:] }

func addressOf(node string) Address {
	return Address{Interface: "eth0", IP: netip.MustParseAddr("192.0.2." + node[1:])}
}

func assigned(epoch int64, holder, standby string, draining ...string) *v1alpha1.VIPAssignment {
	a := &v1alpha1.VIPAssignment{
		ObjectMeta: metav1.ObjectMeta{Name: address.String(), UID: "uid"},
		Spec: v1alpha1.VIPAssignmentSpec{
			Addresses: []string{address.String()}, Holder: holder, Standby: standby, Epoch: epoch,
			AnnouncedBy: v1alpha1.Agent,
		},
	}
	for _, node := range draining {
		a.Spec.Draining = append(a.Spec.Draining, v1alpha1.DrainingNode{Node: node})
	}
	for _, node := range []string{"n1", "n2", "n3", "n4"} {
		a.Spec.Links = append(a.Spec.Links, v1alpha1.NodeLink{
			Node: node, Interface: "eth0", MAC: macOf(node), Addresses: []string{addressOf(node).IP.String()},
		})
	}
	return a
}

type sent struct {
	at time.Duration
	Announcement
}

// node drives an Agent as the real loop does: at each event, at LookAgain, and at each heartbeat.
type node struct {
	t     *testing.T
	agent *Agent
	now   time.Time
	plan  Plan
	// apiAway and balancerAway take effect at the next heartbeat.
	apiAway, balancerAway bool
	heartbeatAt           time.Time
	// answeredBy, if set, is the node that answers every question.
	answeredBy string
	announced  []sent
	asked      int
}

// newNode has carrier, a balancer, and kube-vip's address on its interface.
func newNode(t *testing.T, options Options) *node {
	n := &node{t: t, agent: New(options), now: start, heartbeatAt: start}
	n.carrier(true)
	n.wait(0)
	return n
}

func (n *node) next() {
	n.plan = n.agent.Next(n.now)
	if at := n.plan.LookAgain; !at.IsZero() && !at.After(n.now) {
		n.t.Fatalf("at %v, LookAgain is %v: the agent would spin", n.now.Sub(start), at.Sub(start))
	}
	for _, announcement := range n.plan.Announce {
		n.announced = append(n.announced, sent{n.now.Sub(start), announcement})
	}
	n.asked += len(n.plan.Ask)
	if len(n.plan.Ask) > 0 && n.answeredBy != "" {
		n.takeIn(Claim{IP: address, MAC: macOf(n.answeredBy)})
	}
}

func (n *node) wait(duration time.Duration) {
	for end := n.now.Add(duration); ; n.next() {
		at := n.heartbeatAt
		if !n.plan.LookAgain.IsZero() && n.plan.LookAgain.Before(at) {
			at = n.plan.LookAgain
		}
		n.now = at
		if at.After(end) {
			n.now = end
			return
		}
		if at.Equal(n.heartbeatAt) {
			n.heartbeatAt = at.Add(record.HeartbeatPeriod)
			n.agent.APIAnswered(at, !n.apiAway)
			if !n.apiAway && !n.balancerAway {
				n.agent.BalancerBeat(at)
			}
		}
	}
}

func (n *node) assign(a *v1alpha1.VIPAssignment) {
	n.agent.SetAssignment(n.now, a)
	n.next()
}

func (n *node) hear(from string) { n.takeIn(Claim{IP: address, MAC: macOf(from), Unasked: true}) }

func (n *node) takeIn(claim Claim) {
	if n.agent.Heard(n.now, claim) {
		n.next()
	}
}

func (n *node) finds(peer string, verdicts ...Verdict) {
	for _, verdict := range verdicts {
		n.agent.SetVerdict(n.now, addressOf(peer), verdict, n.now)
		n.next()
	}
}

func (n *node) carrier(up bool) {
	n.agent.SetLinks(n.now, map[string]bool{"eth0": up}, map[netip.Addr]bool{address: true})
	n.next()
}

func (n *node) loseAPI() {
	n.apiAway = true
	n.wait(record.HeartbeatPeriod)
}

func (n *node) must(want string) {
	n.t.Helper()
	var does []string
	if len(n.plan.Answer) > 0 {
		does = append(does, answers)
	}
	if len(n.plan.Fence) > 0 {
		does = append(does, fences)
	}
	if got := strings.Join(does, " and "); got != want && (got != "" || want != neither) {
		n.t.Fatalf("at %v the node %q, want %q", n.now.Sub(start), got, want)
	}
}

// announces checks whether the VIP is announced while something happens.
func (n *node) announces(want bool, while func()) {
	n.t.Helper()
	before := len(n.announced)
	while()
	if len(n.announced) > before != want {
		n.t.Fatalf("by %v it announced %v, want any: %t", n.now.Sub(start), n.announced[before:], want)
	}
}

func (n *node) reports(want record.VIPReport) {
	n.t.Helper()
	got := n.plan.Reports[address.String()]
	got.Term, got.AtUnixMillis = "", 0
	if got != want {
		n.t.Fatalf("at %v it reports %+v, want %+v", n.now.Sub(start), got, want)
	}
}

type story struct {
	name, node string
	play       func(n *node)
}

// playAll begins each a minute into a term in which n1 holds the VIP, n2 stands by and has heard n1, and kube-vip has
// the address on the story's node.
func playAll(t *testing.T, stories []story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			n := newNode(t, Options{Node: s.node})
			n.assign(assigned(1, "n1", "n2"))
			n.finds("n1", Alive)
			n.wait(time.Minute)
			s.play(n)
		})
	}
}

func TestWhoIsInCharge(t *testing.T) {
	playAll(t, []story{
		{"the holder answers", "n1", func(n *node) { n.must(answers) }},
		{"the standby fences", "n2", func(n *node) { n.must(fences) }},
		{"any other node fences", "n3", func(n *node) { n.must(fences) }},
		{"a VIP that only kube-vip can announce is left alone", "n3", func(n *node) {
			a := assigned(2, "n1", "n2")
			a.Spec.AnnouncedBy, a.Spec.Links = v1alpha1.KubeVip, nil
			n.assign(a)
			n.hear("n1")
			n.must(neither)
		}},
		{"a deleted assignment lifts the fence", "n3", func(n *node) {
			n.agent.DeleteAssignment(address.String())
			n.next()
			n.must(neither)
		}},
		{"an assignment without a holder fences", "n1", func(n *node) {
			n.assign(assigned(2, "", ""))
			n.must(fences)
		}},
		{"a holder with no link does not silence its kube-vip", "n1", func(n *node) {
			a := assigned(2, "n1", "n2")
			a.Spec.Links = a.Spec.Links[1:]
			n.assign(a)
			n.must(neither)
		}},
		{"the holder waits a moment for a new epoch, and then announces over a third node", "n1", func(n *node) {
			n.announces(false, func() { n.hear("n3"); n.wait(epochWait - ms) })
			n.announces(true, func() { n.wait(ms) })
			n.must(answers)
		}},
		{"a new epoch explains the third node", "n1", func(n *node) {
			n.announces(false, func() { n.hear("n3"); n.assign(assigned(2, "n3", "n2")); n.wait(time.Minute) })
			n.must(fences)
		}},
		{"a host that keeps announcing is reported, until it stops", "n1", func(n *node) {
			n.hear("n3")
			n.reports(record.VIPReport{Announced: true})
			n.wait(3 * second)
			n.hear("n3")
			n.reports(record.VIPReport{Announced: true, Rival: macOf("n3")})
			n.wait(rivalFor)
			n.reports(record.VIPReport{Announced: true})
		}},
		{"the holder yields to its standby until the epoch changes", "n1", func(n *node) {
			n.answeredBy = "n2"
			n.announces(false, func() { n.hear("n2"); n.wait(time.Minute) })
			n.must(fences)
			n.announces(true, func() { n.assign(assigned(2, "n1", "n2")) })
			n.must(answers)
		}},
		{"a new holder does not yield to the last announcements of the old one", "n2", func(n *node) {
			n.assign(assigned(2, "n2", "n1"))
			n.hear("n1")
			n.must(answers)
		}},
		{"a handover is not reported while the old holder may still announce", "n2", func(n *node) {
			n.assign(assigned(2, "n2", "n1", "n1"))
			n.reports(record.VIPReport{})
			n.wait(epochWait)
			n.reports(record.VIPReport{Announced: true})
		}},
		{"nor while the old holder has had the last word", "n2", func(n *node) {
			n.assign(assigned(2, "n2", "n1", "n1"))
			n.wait(epochWait + ms)
			n.hear("n1")
			n.reports(record.VIPReport{})
			n.announces(true, func() { n.wait(2 * epochWait) })
			n.reports(record.VIPReport{Announced: true})
		}},
		{"a host that keeps announcing does not hold up the report of a handover", "n2", func(n *node) {
			n.assign(assigned(2, "n2", "n1", "n1"))
			n.hear("n4")
			n.wait(epochWait)
			n.reports(record.VIPReport{Announced: true})
		}},
		{"a failover is reported with its first announcement", "n2", func(n *node) {
			n.assign(assigned(2, "n2", "n3"))
			n.reports(record.VIPReport{Announced: true})
		}},
		{"without a balancer the holder stands down, and announces when there is one again", "n1", func(n *node) {
			n.balancerAway = true
			n.wait(record.BalancerGrace - ms)
			n.must(answers)
			n.wait(ms)
			n.must(neither)
			n.balancerAway = false
			n.announces(true, func() { n.wait(record.HeartbeatPeriod) })
		}},
		{"the grace counts only while the API server answers, and is not reset by its return", "n1", func(n *node) {
			n.balancerAway = true
			n.wait(record.BalancerGrace / 2)
			n.loseAPI()
			n.wait(10 * time.Minute)
			n.apiAway = false
			n.wait(record.BalancerGrace / 2)
			n.must(answers)
			n.wait(record.HeartbeatPeriod)
			n.must(neither)
		}},
		{"without the API server the holder yields to anybody, for as long as that answers", "n1", func(n *node) {
			n.loseAPI()
			n.answeredBy = "n3"
			n.announces(false, func() { n.hear("n3"); n.wait(time.Minute) })
			n.must(fences)
			n.answeredBy = ""
			n.announces(false, func() { n.wait(unanswered - ms) })
			n.announces(true, func() { n.wait(200 * ms) })
			n.must(answers)
		}},
		{"without the API server a fence lasts while somebody answers, and returns with them", "n3", func(n *node) {
			n.answeredBy = "n1"
			n.loseAPI()
			n.wait(time.Minute)
			n.must(fences)
			n.answeredBy = ""
			n.wait(unanswered + 200*ms)
			n.must(neither)
			n.hear("n1")
			n.must(fences)
		}},
		{"a lifted fence returns with the API server", "n3", func(n *node) {
			n.loseAPI()
			n.wait(time.Minute)
			n.must(neither)
			n.apiAway = false
			n.wait(record.HeartbeatPeriod)
			n.must(fences)
		}},
		{"the standby takes over, without the API server too", "n2", func(n *node) {
			n.answeredBy = "n1"
			n.loseAPI()
			n.announces(true, func() { n.finds("n1", Dead) })
			n.must(answers)
			n.reports(record.VIPReport{TookOver: true, Witnessed: true})
		}},
		{"a takeover without a witness says so", "n2", func(n *node) {
			n.finds("n1", DeadWithoutWitness)
			n.reports(record.VIPReport{TookOver: true})
		}},
		{"a standby without carrier does not take over", "n2", func(n *node) {
			n.carrier(false)
			n.finds("n1", DeadWithoutWitness)
			n.must(fences)
		}},
		{"a standby that has never heard its holder says so, and does not take over", "n2", func(n *node) {
			n.assign(assigned(2, "n3", "n2"))
			n.wait(unheardAfter)
			n.finds("n3", Dead)
			n.must(fences)
			n.reports(record.VIPReport{HolderUnheard: true})
		}},
		{"a takeover stands, and is announced again when the old holder is heard", "n2", func(n *node) {
			n.finds("n1", Dead)
			n.wait(time.Minute)
			n.announces(true, func() { n.finds("n1", Alive) })
			n.wait(time.Minute)
			n.announces(true, func() { n.hear("n1") })
			n.assign(assigned(1, "n1", "n3"))
			n.must(answers)
		}},
		{"an overruled takeover ends, and is not repeated on the same verdict", "n2", func(n *node) {
			n.finds("n1", DeadWithoutWitness)
			n.assign(assigned(2, "n1", "n2"))
			n.wait(time.Minute)
			n.must(fences)
		}},
		{"a confirmed takeover is announced, and again when the old holder returns", "n2", func(n *node) {
			n.finds("n1", Dead)
			a := assigned(2, "n2", "n3")
			a.Spec.FormerHolder = "n1"
			n.announces(true, func() { n.assign(a) })
			n.wait(time.Minute)
			n.announces(true, func() { n.finds("n1", Alive) })
		}},
		{"an earlier epoch is a new term", "n2", func(n *node) {
			n.finds("n1", Dead)
			n.assign(assigned(0, "n1", "n2"))
			n.must(fences)
		}},
		{"another UID is a new term", "n1", func(n *node) {
			a := assigned(1, "n1", "n2")
			n.announces(false, func() { n.assign(a) })
			a.UID = "other"
			n.announces(true, func() { n.assign(a) })
		}},
		{"a holder whose carrier returns asks first, and announces if nobody answers", "n1", func(n *node) {
			n.announces(false, func() { n.carrier(false); n.wait(time.Minute); n.carrier(true) })
			n.must(fences)
			n.announces(true, func() { n.wait(afterCarrier + 200*ms) })
		}},
		{"a holder whose carrier returns leaves the VIP to a standby that answers", "n1", func(n *node) {
			n.answeredBy = "n2"
			n.announces(false, func() { n.carrier(false); n.wait(second); n.carrier(true); n.wait(time.Minute) })
			n.must(fences)
		}},
	})
}

func TestANewAgentIsStoodDownUntilItHearsOfABalancer(t *testing.T) {
	n := &node{t: t, agent: New(Options{Node: "n1"}), now: start, heartbeatAt: start, balancerAway: true}
	n.carrier(true)
	n.assign(assigned(1, "n1", "n2"))
	n.wait(second)
	n.must(neither)
	n.balancerAway = false
	n.wait(second)
	n.must(answers)
}

func TestHeartbeatPeriod(t *testing.T) {
	for _, tc := range []struct {
		node         string
		balancerAway time.Duration
		want         time.Duration
	}{
		{"n1", 0, record.HeartbeatPeriod},
		{"n2", 0, record.HeartbeatPeriod},
		{"n3", 0, record.HeartbeatPeriod},
		{"n4", 0, record.IdleHeartbeatPeriod},
		{"n4", 2 * record.HeartbeatPeriod, record.HeartbeatPeriod},
		{"n4", record.BalancerGrace, record.IdleHeartbeatPeriod},
	} {
		n := newNode(t, Options{Node: tc.node})
		n.agent.SetLinks(n.now, map[string]bool{"eth0": true}, nil)
		n.assign(assigned(1, "n1", "n2", "n3"))
		n.balancerAway = true
		n.wait(tc.balancerAway)
		if n.plan.HeartbeatPeriod != tc.want {
			t.Errorf("%+v: got %v", tc, n.plan.HeartbeatPeriod)
		}
	}
}

func TestAnnouncementsBackOffAndAlternate(t *testing.T) {
	n := newNode(t, Options{Node: "n1"})
	n.assign(assigned(1, "n1", "n2"))
	n.wait(3*time.Minute + 4*second)
	var got []string
	for _, s := range n.announced {
		got = append(got, fmt.Sprint(s.at, map[bool]string{true: " reply"}[s.AsReply]))
	}
	want := []string{
		"0s", "250ms reply", "750ms", "1.75s reply", "3.75s", "7.75s reply", "15.75s", "31.75s reply", "1m3.75s",
		"2m3.75s reply", "3m3.75s",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheCapSpacesPacketsAndServesEachVIPBeforeAnyTwice(t *testing.T) {
	const vips, rate = 30, 10
	n := newNode(t, Options{Node: "n1", ARPRate: rate})
	for i := range vips {
		a := assigned(1, "n1", "n2")
		a.Name = fmt.Sprint("192.0.2.", 100+i)
		a.Spec.Addresses = []string{a.Name}
		n.agent.SetAssignment(n.now, a)
	}
	n.next()
	if len(n.plan.Answer) != vips || len(n.plan.Reports) > 1 {
		t.Fatalf("it answers for %d VIPs and reports %d, want all and no more than it announced",
			len(n.plan.Answer), len(n.plan.Reports))
	}
	n.wait(time.Minute)
	first := map[Address]bool{}
	for i, s := range n.announced {
		if i < vips {
			first[s.Address] = true
		}
		if i > 0 && s.at-n.announced[i-1].at < second/rate {
			t.Fatalf("%v follows %v too soon", s, n.announced[i-1])
		}
	}
	if len(first) != vips || n.announced[vips-1].at != (vips-1)*second/rate || len(n.plan.Reports) != vips {
		t.Errorf("it began with %v, and reports %d", n.announced[:vips], len(n.plan.Reports))
	}
}

func TestEachDrainingNodePassesOnToTheNext(t *testing.T) {
	for _, tc := range []struct {
		node         string
		keep, counts bool
		want         string
	}{
		{node: "n1", keep: true, want: "n2"},
		{node: "n2", keep: true, counts: true, want: "n3"},
		{node: "n3", keep: true, counts: true},
		{node: "n4", keep: true},
		{node: "n1"},
	} {
		n := newNode(t, Options{Node: tc.node, KeepConnections: tc.keep})
		n.assign(assigned(1, "n1", "n4", "n2", "n3"))
		var want Address
		if tc.want != "" {
			want = addressOf(tc.want)
		}
		if got := n.plan.Forward[address]; got != want || slices.Contains(n.plan.Count, address) != tc.counts {
			t.Errorf("%+v: passes on to %v, and counts %v", tc, got, n.plan.Count)
		}
	}
}

func TestNothingIsPassedBackToTheHolder(t *testing.T) {
	n := newNode(t, Options{Node: "n2", KeepConnections: true})
	n.assign(assigned(1, "n1", "n4", "n2", "n1"))
	if len(n.plan.Forward) > 0 {
		t.Errorf("a packet would circle: %v", n.plan.Forward)
	}
}

func TestAFormerHolderIsDrainedOnceEachAddressIsCountedWithNoConnection(t *testing.T) {
	n, a, other := newNode(t, Options{Node: "n2"}), assigned(1, "n1", "n3", "n2"), netip.MustParseAddr("2001:db8::100")
	a.Spec.Addresses = append(a.Spec.Addresses, other.String())
	for _, tc := range []struct {
		connected map[netip.Addr]bool
		drained   bool
	}{
		{nil, false},
		{map[netip.Addr]bool{address: false}, false},
		{map[netip.Addr]bool{address: false, other: true}, false},
		{map[netip.Addr]bool{address: false, other: false}, true},
	} {
		n.agent.SetConnected(tc.connected)
		n.assign(a)
		n.reports(record.VIPReport{Drained: tc.drained})
	}
}

func TestANodeThatLeavesTheChainPassesPacketsOnForAMoment(t *testing.T) {
	n := newNode(t, Options{Node: "n2", KeepConnections: true})
	n.assign(assigned(1, "n1", "n4", "n2", "n3"))
	n.assign(assigned(1, "n1", "n4", "n3"))
	if n.plan.Forward[address] != addressOf("n3") {
		t.Errorf("at first it passes on to %v", n.plan.Forward)
	}
	n.wait(watchSkew)
	if len(n.plan.Forward) > 0 {
		t.Errorf("later it passes on to %v", n.plan.Forward)
	}
}

func TestAHolderThatHasYieldedResumesAgainstAnyHostButItsStandby(t *testing.T) {
	for rival, resumes := range map[string]bool{"n2": false, "n9": true} {
		n := newNode(t, Options{Node: "n1"})
		n.assign(assigned(1, "n1", "n2"))
		n.carrier(false)
		n.carrier(true)
		for range 5 {
			n.hear(rival)
			n.wait(time.Second)
		}
		if answers := len(n.plan.Answer) > 0; answers != resumes {
			t.Errorf("with %s answering: it answers too: %v", rival, answers)
		}
	}
}

// A former holder that reboots has no fence at first, and its kube-vip may still have the Lease.
func TestAHolderDoesNotYieldToTheFormerHoldersKubeVip(t *testing.T) {
	for after, want := range map[time.Duration]bool{2 * second: true, formerTerm + second: false} {
		n, a := newNode(t, Options{Node: "n1"}), assigned(1, "n1", "n2")
		a.Spec.FormerHolder = "n2"
		n.assign(a)
		n.wait(after)
		n.hear("n2")
		if answers := len(n.plan.Answer) > 0; answers != want {
			t.Errorf("%v into the term, it answers: %v", after, answers)
		}
	}
}

// The new holder may hear of the move later, and until it announces, its own connections still arrive here.
func TestAHolderThatHandsBackPassesPacketsOnForAMoment(t *testing.T) {
	n := newNode(t, Options{Node: "n2", KeepConnections: true})
	n.assign(assigned(1, "n2", "n4", "n3"))
	n.assign(assigned(2, "n3", "n4", "n2"))
	if n.plan.Forward[address] != addressOf("n3") {
		t.Errorf("at first it passes on to %v", n.plan.Forward)
	}
	n.wait(watchSkew)
	if len(n.plan.Forward) > 0 {
		t.Errorf("later it passes on to %v", n.plan.Forward)
	}
}

func TestWhatKubeVipHasNotDoneIsReportedOnceItHasHadTime(t *testing.T) {
	for holder, want := range map[string]record.VIPReport{"n1": {}, "n2": {Stray: true, Term: "uid/1"}} {
		n, a := newNode(t, Options{Node: "n1"}), assigned(1, holder, "")
		a.Spec.AnnouncedBy = v1alpha1.KubeVip
		n.assign(a)
		early := len(n.plan.Reports)
		n.wait(kubeVipSettles)
		if early > 0 || n.plan.Reports[a.Name] != want {
			t.Errorf("held by %s: %d reports at first, and then %+v", holder, early, n.plan.Reports)
		}
	}
}

func TestAnAddressWithoutAServiceIsFencedAndReported(t *testing.T) {
	n := newNode(t, Options{Node: "n1"})
	n.assign(assigned(1, "", ""))
	if len(n.plan.Fence) != 1 || !n.plan.Reports[address.String()].Stray {
		t.Errorf("got %+v", n.plan)
	}
}

func TestANodeAnnouncesBrieflyWhenItsKubeVipHasTheVIPAgain(t *testing.T) {
	n, back := newNode(t, Options{Node: "n1"}), assigned(2, "n1", "")
	n.assign(assigned(1, "n3", "n2"))
	back.Spec.AnnouncedBy = v1alpha1.KubeVip
	n.assign(back)
	n.wait(time.Minute)
	if len(n.announced) < 2 || n.announced[0].at != 0 || n.announced[len(n.announced)-1].at > second {
		t.Errorf("got %v", n.announced)
	}
}

// A network that was down as a whole comes back with the holder still there.
func TestALiftedFenceReturnsAsSoonAsTheHolderAnswers(t *testing.T) {
	n := newNode(t, Options{Node: "n1"})
	n.assign(assigned(1, "n3", "n2"))
	n.apiAway = true
	n.wait(10 * second)
	lifted := len(n.plan.Fence) == 0
	n.answeredBy = "n3"
	n.wait(askWhileLifted)
	if !lifted || len(n.plan.Fence) == 0 {
		t.Errorf("lifted: %v, and then fences %v", lifted, n.plan.Fence)
	}
}

func TestAHolderAnnouncesAtOnceFromANewMACAddress(t *testing.T) {
	n := newNode(t, Options{Node: "n1"})
	n.assign(assigned(1, "n1", "n2"))
	n.wait(time.Minute)
	for link, want := range map[string]bool{"eth1": false, "eth0": true} {
		n.announces(want, func() { n.agent.MACChanged(n.now, link); n.next() })
	}
}

// Neither agent has the API server, so the holder's cannot know that kube-vip has moved the VIP off a failed pod.
func TestAKubeVipThatWinsTheVIPWhileItsAgentIsCutOffIsAnnouncedOnce(t *testing.T) {
	for _, apiAway := range []bool{true, false} {
		n := newNode(t, Options{Node: "n1"})
		n.agent.SetLinks(n.now, map[string]bool{"eth0": true}, nil)
		n.assign(assigned(1, "n3", "n2"))
		n.answeredBy, n.apiAway = "n3", apiAway
		n.wait(time.Minute)
		n.announces(apiAway, func() { n.carrier(true); n.wait(15 * second) })
		n.announces(false, func() { n.wait(time.Minute) })
		n.must(fences)
	}
}

func TestAHolderThatHasYieldedReportsItsStandbyAsARival(t *testing.T) {
	n := newNode(t, Options{Node: "n1"})
	n.assign(assigned(1, "n1", "n2"))
	n.carrier(false)
	n.carrier(true)
	for range 15 {
		n.hear("n2")
		n.wait(second)
	}
	if got := n.plan.Reports[address.String()].Rival; got != macOf("n2") {
		t.Errorf("it reports the rival %q", got)
	}
}

func TestAHolderAnnouncesAnAddressThatIsAddedWithinItsTerm(t *testing.T) {
	n, a := newNode(t, Options{Node: "n1"}), assigned(1, "n1", "n2")
	n.assign(a.DeepCopy())
	n.wait(time.Minute)
	a.Spec.Addresses = append(a.Spec.Addresses, "192.0.2.101")
	n.announces(true, func() { n.assign(a) })
}

func TestAnIPv6VIPGetsKubeVipsPrefixLength(t *testing.T) {
	n, a, ipv6 := newNode(t, Options{Node: "n1"}), assigned(1, "n1", "n2"), netip.MustParseAddr("2001:db8::100")
	a.Spec.Addresses = append(a.Spec.Addresses, ipv6.String())
	a.Spec.Links[0].IPv6PrefixLength = 64
	n.agent.SetAssignment(n.now, a)
	n.next()
	if got := n.plan.IPv6PrefixLengths; len(got) != 1 || got[ipv6] != 64 {
		t.Errorf("got %v", got)
	}
}
