//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// settleLimit is how long the product's parts may disagree about a VIP, or leave it unserved.
const settleLimit = 15 * time.Second

// goneLimit is how long kube-vip may take to have every VIP once the product has gone.
const goneLimit = 20 * time.Second

var settlesInTime = neverOver(untilSettled, settleLimit.Seconds())

// fallbackScenarios part the agents from the balancer, or take either away. One node must answer in the end.
var fallbackScenarios = []scenario{
	confusion("agent-cut-off", "The agent on n3 loses the API, then pod fails", 45*time.Second, agentCutOff),
	confusion("writes-refused", "The balancer's writes are refused, then pod fails", 35*time.Second, writesRefused),
	confusion("holder-returns", "n3 pauses for 3 s with the balancer down", 35*time.Second, holderReturns),
	confusion("partition-heals", "A partition of n3 heals", 50*time.Second, partitionHeals),
	absence("agents-killed", "All agents killed", killAgents),
	absence("agents-freeze", "All agents freeze", freezeAgents),
	productGoneScenario,
}

var productGoneScenario = absence("product-gone", "The balancer and all agents are gone",
	func(ctx context.Context, t *trial) error {
		return errors.Join(killBalancer(ctx, t), killAgents(ctx, t))
	})

func confusion(name, title string, takes time.Duration, run script) scenario {
	return scenario{
		name: name, title: title, group: "fallbacks", run: startingOnN3(run), takes: takes,
		agentsOnly: true, endsAnywhere: true,
		rows: []row{outageRow, onTwoNodesRow}, agents: &limits{times: []threshold{settlesInTime}},
	}
}

// finishSettling watches until the limit has passed, and then as long as any VIP is not with just one node.
func (t *trial) finishSettling(ctx context.Context) error {
	return t.finishMeasuring(ctx, ending{unsteered: nodeNames, watch: t.elapsed() + settleLimit})
}

// agentCutOff has kube-vip move VIPs which that agent still takes for its own.
func agentCutOff(ctx context.Context, t *trial) error {
	t.startMeasuring()
	return t.nodes[n3].whileAgentCutOff(func() error {
		if err := errors.Join(t.sleepUntil(ctx, 2*alarmTime), t.setPodsReady(ctx, n3, false)); err != nil {
			return err
		}
		return t.finishSettling(ctx)
	})
}

func (n *node) whileAgentCutOff(do func() error) error {
	// Outside the translation of the port, in both directions.
	rules := fmt.Sprintf(`
		chain out { type filter hook output priority -300; tcp dport %[1]d drop; }
		chain in { type filter hook input priority 300; tcp sport %[1]d drop; }`, agentAPIPort)
	return withRules(n.nft, "ip", rules, do)
}

func writesRefused(ctx context.Context, t *trial) error {
	return t.whileWritesRefused(ctx, func() error {
		t.startMeasuring()
		// The authorizer learns of it from a watch.
		if err := errors.Join(t.sleepUntil(ctx, slack), t.setPodsReady(ctx, n3, false)); err != nil {
			return err
		}
		return t.finishSettling(ctx)
	})
}

// whileWritesRefused leaves the balancer its Leases, so that only its own judgement can stop its heartbeat.
func (c *cluster) whileWritesRefused(ctx context.Context, do func() error) error {
	roles := c.bed.Clientset.RbacV1().ClusterRoles()
	shipped, err := roles.Get(ctx, productName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	shipped.ResourceVersion = ""
	reduced := shipped.DeepCopy()
	i := slices.IndexFunc(reduced.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "vipassignments") && slices.Contains(rule.Verbs, "create")
	})
	if i < 0 {
		return errors.New("the ClusterRole has no rule for writing VIPAssignments")
	}
	reduced.Rules[i].Verbs = []string{"get", "list", "watch"}
	if _, err := roles.Update(ctx, reduced, metav1.UpdateOptions{}); err != nil {
		return err
	}
	err = do()
	_, restoreErr := roles.Update(ctx, shipped, metav1.UpdateOptions{})
	return errors.Join(err, restoreErr)
}

func holderReturns(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := errors.Join(killBalancer(ctx, t), pauses(n3, 3*time.Second)(ctx, t)); err != nil {
		return err
	}
	t.setDue(time.Now())
	return t.finishSettling(ctx)
}

func partitionHeals(ctx context.Context, t *trial) error {
	t.startMeasuring()
	t.nodes[n3].kubelet.CutOff()
	err := pauses(n3, t.opts.timings.LeaseDuration+alarmTime)(ctx, t)
	t.setDue(time.Now())
	if err := errors.Join(err, t.nodes[n3].kubelet.Revive(ctx)); err != nil {
		return err
	}
	return t.finishSettling(ctx)
}

func killAgents(_ context.Context, t *trial) error {
	for _, n := range t.nodes {
		n.killAgent()
	}
	return nil
}

// freezeAgents leaves their rules in the kernel, to run out. The next trial replaces them.
func freezeAgents(_ context.Context, t *trial) error {
	for _, n := range t.nodes {
		n.agent.Signal(syscall.SIGSTOP)
	}
	return nil
}

func killBalancer(ctx context.Context, t *trial) error {
	return t.endProduct(ctx, syscall.SIGKILL)
}

// absence strikes at the worst time: just after a move to n2, while kube-vip still has the addresses on n3,
// or on the leader of its global election.
func absence(name, title string, kill script) scenario {
	s := confusion(name, title, 30*time.Second, func(ctx context.Context, t *trial) error {
		if err := errors.Join(t.setPriorities(ctx, n2First), t.awaitServedBy(ctx, n2)); err != nil {
			return err
		}
		t.startMeasuring()
		end := ending{unsteered: nodeNames, watch: goneLimit}
		if err := errors.Join(kill(ctx, t), t.finishMeasuring(ctx, end)); err != nil {
			return err
		}
		return t.sampleKubeVIP()
	})
	s.agents = &limits{
		outcomes: []threshold{forAll(withKubeVIP)},
		times:    []threshold{neverOver(untilSettled, goneLimit.Seconds()), neverOver(lostPackets, 0)},
	}
	return s
}

// sampleKubeVIP notes for each VIP whether it is on the interface of the node that serves it, and on no other.
func (t *trial) sampleKubeVIP() (err error) {
	addedOn := map[netip.Addr][]string{}
	for name, n := range t.nodes {
		err = errors.Join(err, n.eachAddedVIP(func(vip netip.Addr, _ netlink.Link, _ *netlink.Addr) error {
			addedOn[vip] = append(addedOn[vip], name)
			return nil
		}))
	}
	for _, vip := range t.vips {
		there := slices.Equal(addedOn[vip], []string{t.recorder.servedBy(vip)})
		t.samples[withKubeVIP] = append(t.samples[withKubeVIP], oneIf(there))
	}
	return err
}
