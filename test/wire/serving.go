//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const servingGroup = "serving"

var (
	failedRequestsRow = row{lostPackets, "failed requests"}
	lastFailureRow    = row{lastFailure, "until the last failed request, s"}
	namesTheCheckRow  = row{explained, "history or explain names the check"}
)

// servingScenarios have a node that answers for a VIP, or would, and does not serve it.
var servingScenarios = slices.Concat(
	brokenHolderScenarios(), ipv6ServingVariant.withAgentsOnly(brokenHolderScenarios()...),
	[]scenario{
		brokenCandidate("candidate-link-broken", "The link of n2 forwards nothing, then a pod fails",
			(*trial).whileLinkIsBroken, "network check"),
		brokenCandidate("candidate-rules-lost", "n2 loses its Service rules, then a pod fails",
			(*trial).whileRulesAreLost, "service check"),
		{
			name: "failback-to-lost-rules", title: "A pod returns to a node without Service rules", group: servingGroup,
			run: startingOnN3(podReturnsToLostRules), takes: 45 * time.Second, agentsOnly: true, localOnly: true,
			rows: []row{namesTheCheckRow}, agents: also(forNone(moved), forAll(explained)),
		},
		{
			name: "many-checked", title: "The checks at rest, with many VIPs", run: startingOnN3(checksAtRest),
			takes: 3 * time.Minute, agentsOnly: true, byNameOnly: true, crowded: true, stock: true, ownEnding: true,
			rows: []row{
				{foundServed, "found served"}, appConnectionsRow,
				{agentMiB, "an agent's peak memory, MiB"}, {agentMillicores, "an agent's millicores"},
			},
			agents: &limits{
				outcomes: []threshold{forAll(foundServed), neverOver(appConnections, 0)},
				times:    []threshold{neverOver(agentMiB, 40), neverOver(agentMillicores, 30)}, noTarget: true,
			},
		},
	},
	deadPodScenarios, harmlessScenarios, conflictScenarios,
)

// A nodeFault is in force on a node while do runs.
type nodeFault func(t *trial, node string, do func() error) error

func brokenHolderScenarios() []scenario {
	return []scenario{
		brokenHolder("gateway-lost", "n3 loses its gateway", (*trial).whileGatewayIsLost, 2, "the network check fails on n3"),
		brokenHolder("rules-lost", "n3 loses its Service rules", (*trial).whileRulesAreLost, 5,
			"the service check fails on n3"),
		brokenHolder("node-freezes", "All programs on n3 freeze", (*trial).whileFrozen, 5, "NodeSilent"),
	}
}

// brokenHolder wants the VIPs served again within so many seconds, and not sent back while the fault lasts.
func brokenHolder(name, title string, fault nodeFault, seconds float64, onRecord string) scenario {
	run := func(ctx context.Context, t *trial) error {
		if err := t.awaitChecks(ctx); err != nil {
			return err
		}
		t.startMeasuring()
		return fault(t, n3, func() error {
			err := t.finishMeasuring(ctx, ending{right: n2, watch: t.stillReady()})
			t.samples[explained] = t.sampleCommand(ctx, func(*service) string { return onRecord },
				func(s *service) []string { return []string{"history", s.name} })
			return err
		})
	}
	return scenario{
		name: name, title: title, group: servingGroup, run: startingOnN3(run), takes: 45 * time.Second, agentsOnly: true,
		gateway: clientAddress, rows: []row{outageRow, namesTheCheckRow},
		agents: &limits{
			outcomes: append(slices.Clone(oneMove), forAll(explained)),
			times:    []threshold{neverOver(outage, seconds), forNone(secondOutage)},
		},
	}
}

// brokenCandidate fails the pods before the balancer can be sure of the fault on n2.
func brokenCandidate(name, title string, fault nodeFault, check string) scenario {
	const headStart = 2 * time.Second
	run := func(ctx context.Context, t *trial) error {
		sampleHolders, err := t.watchLeaseHolders(ctx)
		if err := errors.Join(err, t.awaitChecks(ctx)); err != nil {
			return err
		}
		t.startMeasuring()
		err = fault(t, n2, func() error {
			err := errors.Join(bed.Sleep(ctx, headStart), t.setPodsReady(ctx, n3, false),
				t.finishMeasuring(ctx, ending{right: n1, watch: t.elapsed() + t.failbackTime()}))
			t.sampleExplanation(ctx, check)
			return err
		})
		return errors.Join(err, sampleHolders(sentToDeadNode, n2))
	}
	return scenario{
		name: name, title: title, group: servingGroup, run: startingOnN3(run), takes: 35 * time.Second, agentsOnly: true,
		gateway: clientAddress, rows: append(slices.Clone(pastDeadNodeRows), namesTheCheckRow),
		agents: &limits{
			outcomes: []threshold{forAll(wentStraight), forNone(sentToDeadNode), forAll(explained)},
			times:    podFailover.times,
		},
	}
}

func podReturnsToLostRules(ctx context.Context, t *trial) error {
	if err := errors.Join(t.awaitChecks(ctx), t.setPodsReady(ctx, n3, false), t.awaitServedBy(ctx, n2)); err != nil {
		return err
	}
	t.startMeasuring()
	return t.whileRulesAreLost(n3, func() error {
		err := t.setPodsReady(ctx, n3, true)
		err = errors.Join(err, t.finishMeasuring(ctx, ending{right: n2, watch: t.elapsed() + t.failbackTime()}))
		t.sampleExplanation(ctx, "service check")
		return err
	})
}

// whileGatewayIsLost parts a node from the client, which is its gateway.
func (t *trial) whileGatewayIsLost(node string, do func() error) error {
	return whileParted([]*host{t.nodes[node].host}, []*host{t.client}, do)
}

// whileLinkIsBroken leaves the node its carrier, and another way to the API server.
func (t *trial) whileLinkIsBroken(node string, do func() error) error {
	n := t.nodes[node]
	link, err := n.addManagementLink()
	if err != nil {
		return err
	}
	return errors.Join(n.unplug(), do(), n.plugIn(), netlink.LinkDel(link))
}

// whileRulesAreLost keeps packets for the VIPs from the DNAT rule, and from the pods that answer by UDP.
func (t *trial) whileRulesAreLost(node string, do func() error) error {
	return withRules(t.nodes[node].nft, "inet", fmt.Sprintf(`chain in {
		type filter hook prerouting priority raw
		tcp dport %d notrack
		udp dport %d drop
	}`, servicePort, askPort), do)
}

// whileFrozen stops the node's programs and its pods. Its kernel goes on.
func (t *trial) whileFrozen(node string, do func() error) error {
	n := t.nodes[node]
	setFrozen := func(frozen bool, signal syscall.Signal) {
		n.isFrozen.Store(frozen)
		n.agent.Signal(signal)
		n.kubeVIP.Signal(signal)
		for _, s := range t.services {
			t.setServing(s, node, !frozen)
		}
	}
	n.kubelet.CutOff()
	setFrozen(true, syscall.SIGSTOP)
	defer setFrozen(false, syscall.SIGCONT)
	return do()
}
