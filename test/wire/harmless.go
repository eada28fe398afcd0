//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// harmTime outlasts the slowest check, and the wait before pods are withdrawn.
const harmTime = 8 * time.Second

// harmlessScenarios tempt the checks to blame a node that is no worse than the others. They are under policy Cluster,
// so that there are pods to withdraw.
var harmlessScenarios = slices.Concat(
	inOneTrial(
		harmless("gateway-down", "The gateway is down for all", gatewayDown),
		harmless("every-pod-refuses", "Every pod refuses connections", podsRefuse("", "NotServed")),
		harmless("one-pod-refuses", "One pod of three refuses connections", podsRefuse("numgen random mod 3 == 0", "")),
		harmless("proxy-restarts", "Each node is without Service rules for 1 s", proxyRestarts),
	),
	inOneTrial(
		harmless("check-blocked", "A NetworkPolicy comes to block the check", checkBlocked),
		harmless("source-ranges", "loadBalancerSourceRanges come to block the check", sourceRangesSet),
	),
	inOneTrial(
		harmless("checks-lose-packets", "20% packet loss under the checks", checksLosePackets),
		harmless("other-node-pauses", "n1 pauses for 1 s, five times", pausesOften(n1)),
		func() scenario {
			s := harmless("holder-pauses-longer", "n3 pauses for 1 s, five times", pausesOften(n3))
			// That is longer than a standby waits.
			s.ownEnding, s.agents = true, also(neverOver(withdrawals, 0))
			return s
		}(),
	),
)

func harmless(name, title string, fault script) scenario {
	return scenario{
		name: name, title: title, group: "harmless", takes: 20 * time.Second, agentsOnly: true, gateway: clientAddress,
		policy: corev1.ServiceExternalTrafficPolicyCluster, rows: []row{withdrawalsRow, appConnectionsRow},
		agents: &limits{outcomes: append(slices.Clone(unmoved), neverOver(withdrawals, 0), neverOver(appConnections, 0))},
		run: func(ctx context.Context, t *trial) error {
			if err := t.awaitChecks(ctx); err != nil {
				return err
			}
			t.startMeasuring()
			if err := fault(ctx, t); err != nil {
				return err
			}
			// The agents notice the fault's end at different moments too.
			err := t.finishMeasuring(ctx, ending{right: n3, watch: t.elapsed() + restTime})
			t.sampleAppConnections()
			return errors.Join(err, t.sampleWithdrawals())
		},
	}
}

// onEveryNode keeps a chain in force while do runs. It reaches the nodes half a second apart, the holder first.
func (t *trial) onEveryNode(ctx context.Context, chain string, do func() error) error {
	const lag = 500 * time.Millisecond
	for _, name := range nodeNames {
		inner := do
		do = func() error {
			return withRules(t.nodes[name].nft, "inet", chain, func() error {
				return errors.Join(bed.Sleep(ctx, lag), inner(), bed.Sleep(ctx, lag))
			})
		}
	}
	return do()
}

// lastsUntilStatusSays waits for harmTime, and fails unless status then has a text for each Service.
func (t *trial) lastsUntilStatusSays(ctx context.Context, wanted string) func() error {
	return func() error {
		if err := bed.Sleep(ctx, harmTime); err != nil {
			return err
		}
		says := t.sampleCommand(ctx, func(*service) string { return wanted },
			func(s *service) []string { return []string{"explain", s.name, "--output=json"} })
		if slices.Contains(says, 0) {
			return fmt.Errorf("explain does not say %q", wanted)
		}
		return nil
	}
}

func gatewayDown(ctx context.Context, t *trial) error {
	return errors.Join(t.client.unplug(), t.lastsUntilStatusSays(ctx, "gateway has stopped")(), t.client.plugIn())
}

// podsRefuse resets the new connections that match an expression. The pods stay ready.
func podsRefuse(which, state string) script {
	return func(ctx context.Context, t *trial) error {
		chain := fmt.Sprintf(`chain in {
			type filter hook input priority 0
			tcp dport %d tcp flags syn %s reject with tcp reset
		}`, echoPort, which)
		return t.onEveryNode(ctx, chain, t.lastsUntilStatusSays(ctx, cmp.Or(state, "Placed")))
	}
}

// proxyRestarts is harsher than kube-proxy, which leaves its rules in place.
func proxyRestarts(ctx context.Context, t *trial) (err error) {
	for _, name := range nodeNames {
		err = errors.Join(err, t.whileRulesAreLost(name, func() error { return bed.Sleep(ctx, time.Second) }),
			bed.Sleep(ctx, 2*time.Second))
	}
	return err
}

func (t *trial) whileOnlyTheClientIsAdmitted(ctx context.Context, do func() error) error {
	return t.onEveryNode(ctx, fmt.Sprintf(`chain in {
		type filter hook input priority 0
		tcp dport %d ip saddr != %s drop
	}`, echoPort, clientAddress), do)
}

func checkBlocked(ctx context.Context, t *trial) error {
	return t.whileOnlyTheClientIsAdmitted(ctx, t.lastsUntilStatusSays(ctx, "No node answers the service check"))
}

func sourceRangesSet(ctx context.Context, t *trial) error {
	patch := fmt.Appendf(nil, `{"spec": {"loadBalancerSourceRanges": ["%s/32"]}}`, clientAddress)
	for _, s := range t.services {
		if err := t.bed.Client.Patch(ctx, t.objectOf(s), client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
	}
	return t.whileOnlyTheClientIsAdmitted(ctx, t.lastsUntilStatusSays(ctx, `"served": null`))
}

// checksLosePackets also wants the checks to pass again soon, although many of their resets were lost.
func checksLosePackets(ctx context.Context, t *trial) error {
	err := whileLosingPackets(func() error { return bed.Sleep(ctx, 4*harmTime) })
	recovering, cancel := context.WithTimeout(ctx, 4*harmTime)
	defer cancel()
	return errors.Join(err, t.awaitChecks(recovering))
}

// pausesOften meets several phases of the node's renewals.
func pausesOften(node string) script {
	return func(ctx context.Context, t *trial) (err error) {
		for range 5 {
			err = errors.Join(err, pauses(node, time.Second)(ctx, t), bed.Sleep(ctx, 3400*time.Millisecond))
		}
		return err
	}
}
