//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// globalLeaderGroup strikes n3 while it leads the global election. It belongs to the targets of a stock kube-vip.
const globalLeaderGroup = "global-leader"

// stockScenarios have a kube-vip without svc_election, where one node adds every address.
var stockScenarios = slices.Concat(
	variant{group: "stock", title: "Stock kube-vip", stock: true}.withAgentsOnly(
		createdScenario, podFailsScenario, podReturnsScenario, drainScenario, productGoneScenario),
	variant{group: globalLeaderGroup, title: "n3 leads a stock kube-vip", stock: true, leader: n3}.withAgentsOnly(
		nodeDiesScenario, cutOffScenario, kubeVIPKilledScenario, killedThenPodFailsScenario),
	[]scenario{
		{
			name: "election-turned-on", title: "svc_election is turned on", group: "election", stock: true,
			run: startingOnN3(electionTurned(true)), takes: 50 * time.Second, productOnly: true,
			rows:     []row{onTwoNodesRow, outageRow, {explained, "status says TwoNodes meanwhile"}},
			outcomes: []threshold{forAll(explained)},
			main:     true, agents: undisturbed.untargeted(),
		},
		{
			name: "election-turned-off", title: "svc_election is turned off", group: "election", stock: true,
			continues: "election-turned-on", run: electionTurned(false), takes: 35 * time.Second,
			agentsOnly: true, agents: undisturbed.untargeted(),
		},
	},
)

// onStock returns the scenario as a stock kube-vip plays it.
func (s scenario) onStock() scenario {
	s.stock = true
	if s.createsVIPs {
		// A VIP is placed only once the leader has added it, and has written the Service's status.
		s.agents = also(neverOver(moves, 2), neverOver(drops, 0))
	}
	return s
}

func globalLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "plndr-svcs-lock"}}
}

// startStock starts the leader before the others, if it is among the nodes. They do nothing that a canary could show.
func (t *trial) startStock(ctx context.Context, nodes []string) error {
	if leader := t.nodes[t.leader]; slices.Contains(nodes, t.leader) {
		err := errors.Join(leader.startKubeVIP(ctx), leader.kubeVIP.WaitUntil(ctx, func() error {
			lease := globalLease()
			err := t.bed.Client.Get(ctx, client.ObjectKeyFromObject(lease), lease)
			if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); err == nil && holder != t.leader {
				return fmt.Errorf("%q leads the global election, not %s", holder, t.leader)
			}
			return err
		}))
		if err != nil {
			return err
		}
	}
	for _, node := range nodes {
		if node == t.leader {
			continue
		}
		if err := t.startUntilConnected(ctx, t.nodes[node]); err != nil {
			return err
		}
	}
	return nil
}

// electionTurned replaces each kube-vip in turn, and leaves the others time to elect. Without agents n3 leads, and so
// the leader comes last, as the product advises.
func electionTurned(on bool) script {
	return func(ctx context.Context, t *trial) error {
		var admitted []float64
		t.startMeasuring()
		for _, name := range []string{n2, n1, n3} {
			if name == n3 && !t.hasAgents() {
				admitted = t.sampleCommand(ctx, func(*service) string { return "TwoNodes" },
					func(*service) []string { return []string{"status"} })
			}
			t.nodes[name].kubeVIPSpec.GlobalElection = !on
			err := errors.Join(t.nodes[name].replaceKubeVIP(ctx), bed.Sleep(ctx, t.opts.timings.LongestLook()))
			if err != nil {
				return err
			}
		}
		err := t.finishMeasuring(ctx, ending{right: n3, watch: t.elapsed() + t.opts.timings.LeaseDuration})
		if admitted != nil {
			t.samples[explained] = admitted
		}
		return err
	}
}
