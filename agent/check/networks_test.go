package check

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

var (
	gateway = netip.MustParseAddr("192.0.2.254")
	eth0    = decide.Segment{Interface: "eth0", Is4: true}
)

// lan plays the network check of n1.
type lan struct {
	*Networks
	now  time.Time
	asks []Ask
}

// newLAN makes n1 a candidate beside n2 and n3, unless it is to be idle.
func newLAN(gateway netip.Addr, idle bool) *lan {
	l := &lan{Networks: NewNetworks("n1"), now: time.Unix(1000, 0)}
	own := []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")}
	l.SetLinks([]record.Link{{Name: "eth0", Up: true, Default: true, Addresses: own}})
	if !idle {
		a := &v1alpha1.VIPAssignment{Spec: v1alpha1.VIPAssignmentSpec{Addresses: []string{"192.0.2.10"}}}
		for _, number := range []string{"1", "2", "3"} {
			a.Spec.Links = append(a.Spec.Links, v1alpha1.NodeLink{Node: "n" + number, Addresses: []string{"192.0.2." + number}})
		}
		l.SetAssignment("192.0.2.10", a)
	}
	l.OwnAddresses()
	l.SetGateway(eth0, gateway)
	return l
}

// run returns the results that came up, each once in a row.
func (l *lan) run(length time.Duration, answers func(Ask) bool) (results []record.CheckResult) {
	l.asks = nil
	for range length / Tick {
		l.now = l.now.Add(Tick)
		before := len(l.asks)
		l.Round(l.now, func(ask Ask) bool {
			l.asks = append(l.asks, ask)
			return true
		})
		for _, ask := range l.asks[before:] {
			if answers(ask) {
				l.Answer(ask.Address, "02:00:00:00:00:fe")
			}
		}
		results = append(results, l.Results()[0].Result)
	}
	return slices.Compact(results)
}

func always[T any](T) bool { return true }
func never[T any](T) bool  { return false }

func wantResults(t *testing.T, got []record.CheckResult, want ...record.CheckResult) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAGatewayIsLostAndComesBack(t *testing.T) {
	l := newLAN(gateway, false)
	wantResults(t, l.run(time.Second, always), record.Unproven, record.Passes)
	wantResults(t, l.run(1500*time.Millisecond, never), record.Passes, record.Missed, record.Fails)
	if !l.Results()[0].HasLostGateway() {
		t.Error("the gateway does not count as lost")
	}
	wantResults(t, l.run(3*time.Second, always), record.Fails, record.Unsteady, record.Passes)
}

func TestAGatewayThatNeverAnswersIsNotLost(t *testing.T) {
	l := newLAN(gateway, false)
	wantResults(t, l.run(2*time.Second, never), record.Unproven, record.Missed, record.Fails)
	if l.Results()[0].HasLostGateway() {
		t.Error("the gateway counts as lost")
	}
}

func TestTheGatewayIsAskedSeldomAndByUnicast(t *testing.T) {
	for idle, want := range map[bool]int{false: 20, true: 2} {
		l := newLAN(gateway, idle)
		l.run(time.Second, always)
		l.run(10*time.Second, always)
		if len(l.asks) != want || slices.ContainsFunc(l.asks, func(ask Ask) bool { return ask.MAC == "" }) {
			t.Errorf("idle %v: asked %+v, want %d by unicast", idle, l.asks, want)
		}
	}
}

func TestAnotherRouterTakesTheGatewaysAddress(t *testing.T) {
	l := newLAN(gateway, false)
	l.run(time.Second, always)
	wantResults(t, l.run(5*time.Second, func(ask Ask) bool { return ask.MAC == "" }), record.Passes)
}

func TestWithoutAGatewayAnyOtherNodeWillDo(t *testing.T) {
	l := newLAN(netip.Addr{}, false)
	l.run(time.Second, always)
	onlyN3 := func(ask Ask) bool { return ask.IP.String() == "192.0.2.3" }
	wantResults(t, l.run(5*time.Second, onlyN3), record.Passes)
	wantResults(t, l.run(2*time.Second, never), record.Passes, record.Missed, record.Fails)
}

func TestAStallOfTheAgentIsNoFailure(t *testing.T) {
	l := newLAN(gateway, false)
	l.run(time.Second, always)
	l.now = l.now.Add(time.Minute)
	wantResults(t, l.run(time.Second, always), record.Passes)
}
