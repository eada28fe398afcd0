package check

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// cluster plays the service check of n2, which is the prober of VIPs on n3. A node's name stands for its MAC address.
type cluster struct {
	*Services
	now    time.Time
	probes int
	// refuses has a probe that is not accepted answered with a reset.
	refuses bool
}

func newCluster(namespaces ...string) *cluster {
	c := &cluster{Services: NewServices("n2"), now: time.Unix(1000, 0)}
	for i, namespace := range namespaces {
		c.assign(i, namespace, "n3", "n2", "n1")
	}
	return c
}

func vipName(number int) string { return fmt.Sprintf("10.0.%d.%d", number/256, number%256) }

func (c *cluster) assign(number int, namespace string, nodes ...string) {
	check := &v1alpha1.ServiceCheck{Port: 80, Prober: v1alpha1.CheckingNode{Node: "n2"}}
	for _, node := range nodes {
		check.Nodes = append(check.Nodes, v1alpha1.CheckingNode{Node: node, MAC: node})
	}
	c.SetAssignment(vipName(number), &v1alpha1.VIPAssignment{Spec: v1alpha1.VIPAssignmentSpec{
		Addresses: []string{vipName(number)}, Holder: nodes[0], ServiceCheck: check,
		Services: []v1alpha1.ServiceReference{{Namespace: namespace}},
	}})
}

// run returns the results on n3 that came up, each once in a row.
func (c *cluster) run(length time.Duration, accepts func(Probe) bool) (results []record.CheckResult) {
	for range length / Tick {
		c.now = c.now.Add(Tick)
		var sent []Probe
		c.Round(c.now, func(probe Probe) bool {
			sent = append(sent, probe)
			return true
		})
		for _, probe := range sent {
			if accepted := accepts(probe); accepted || c.refuses {
				c.Answer(probe, accepted)
			}
		}
		c.probes += len(sent)
		results = append(results, record.Checks{Nodes: c.NodeResults()}.ResultOn("n3"))
	}
	return slices.Compact(results)
}

func (c *cluster) outcome(number int) record.VIPOutcome {
	return record.Checks{VIPs: c.VIPResults(c.now)}.OutcomeOf(vipName(number), "n3")
}

func exceptOnN3(probe Probe) bool { return probe.MAC != "n3" }

func TestANodeStopsServingAndStartsAgain(t *testing.T) {
	for _, vips := range []int{1, 1000} {
		c := newCluster(slices.Repeat([]string{"a"}, vips)...)
		wantResults(t, c.run(2*time.Second, always), record.Unproven, record.Passes)
		wantResults(t, c.run(3500*time.Millisecond, exceptOnN3), record.Passes, record.Unsteady, record.Missed, record.Fails)
		wantResults(t, c.run(12*time.Second, always), record.Fails, record.Unsteady, record.Passes)
	}
}

func TestACheckThatHasNeverSucceededCountsForNothing(t *testing.T) {
	c := newCluster("a", "b")
	wantResults(t, c.run(time.Minute, never), record.Unproven, record.NeverPassed)
	if got := c.outcome(0); got != "" {
		t.Errorf("the outcome is %s", got)
	}
}

func TestANodeThatWasLeftOutIsStillKnownToHavePassed(t *testing.T) {
	c := newCluster("a")
	c.run(2*time.Second, always)
	c.assign(0, "a", "n2", "n1")
	c.run(time.Minute, always)
	c.assign(0, "a", "n2", "n3", "n1")
	wantResults(t, c.run(3*time.Second, exceptOnN3), record.Unproven, record.Missed, record.Fails)
}

func TestOneServiceThatIsAcceptedClearsANode(t *testing.T) {
	// A tenant has a hundred Services that all stop accepting on n3, and another tenant has one.
	c := newCluster(append(slices.Repeat([]string{"hostile"}, 100), "other")...)
	c.run(2*time.Minute, always)
	results := c.run(2*time.Minute, func(probe Probe) bool {
		return probe.MAC != "n3" || probe.To.Addr().String() == vipName(100)
	})
	if slices.ContainsFunc(results, record.CheckResult.Misses) {
		t.Errorf("got %v", results)
	}
}

func TestAFailureNamesItsNamespaceIfItHasOnlyOne(t *testing.T) {
	for want, namespaces := range map[string][]string{"a": {"a", "a"}, "": {"a", "b"}} {
		c := newCluster(namespaces...)
		c.run(10*time.Second, always)
		c.run(10*time.Second, exceptOnN3)
		if got := c.NodeResults()[1]; got != (record.NodeCheck{Node: "n3", Result: record.Fails, Namespace: want}) {
			t.Errorf("%v: got %+v", namespaces, got)
		}
	}
}

func TestAVIPThatTheNodesDoNotShareLeavesTheResultAlone(t *testing.T) {
	c := newCluster("a")
	c.assign(1, "b", "n3")
	c.run(10*time.Second, always)
	onlyTheSecondOnN3 := func(probe Probe) bool { return exceptOnN3(probe) || probe.To.Addr().String() == vipName(1) }
	c.run(5*time.Second, onlyTheSecondOnN3)
	wantResults(t, c.run(time.Minute, onlyTheSecondOnN3), record.Fails)
}

func TestChanceFailsNoNode(t *testing.T) {
	// Half of the pods refuse, or a third of the probes or their answers are lost.
	random := rand.New(rand.NewPCG(1, 1))
	c := newCluster("a")
	results := c.run(6*time.Hour, func(Probe) bool { return random.IntN(2) == 0 })
	if slices.Contains(results, record.Fails) || !slices.Contains(results, record.Missed) {
		t.Errorf("got %v", slices.Compact(slices.Sorted(slices.Values(results))))
	}
}

func TestOutcomes(t *testing.T) {
	for want, test := range map[record.VIPOutcome]struct {
		accepts func(Probe) bool
		refuses bool
	}{
		record.Accepted:          {always[Probe], false},
		record.Refused:           {never[Probe], true},
		record.DroppedByHolder:   {exceptOnN3, false},
		record.DroppedEverywhere: {never[Probe], false},
	} {
		c := newCluster("a")
		c.run(5*time.Second, always)
		c.refuses = test.refuses
		c.run(10*time.Second, test.accepts)
		if got := c.outcome(0); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		c.run(10*time.Second, always)
		if got := c.outcome(0); got != record.Accepted {
			t.Errorf("after %s: got %s", want, got)
		}
	}
}

func TestTheProbesDoNotGrowWithTheVIPs(t *testing.T) {
	c := newCluster(slices.Repeat([]string{"a"}, 1000)...)
	c.run(time.Minute, always)
	if perSecond := c.probes / 60; perSecond > 25 || c.outcome(0) != record.Accepted || c.outcome(999) != record.Accepted {
		t.Errorf("%d probes a second, and the outcomes %q and %q", perSecond, c.outcome(0), c.outcome(999))
	}
}
