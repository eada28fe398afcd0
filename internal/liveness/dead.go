package liveness

import (
	"context"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// This file decides when a silent node is dead enough to have its pods withdrawn.

const (
	// deadAfter is how long the node must have answered nobody.
	deadAfter = 2 * time.Second
	// lastProbeLead begins the deciding probe early, so that its last attempts are made once that time is up.
	lastProbeLead = holderTimeout / 2
)

// noteUnheard takes in that a node has answered nobody since a time. The earliest time that still holds counts.
func (t *Tracker) noteUnheard(name string, since time.Time) {
	known := t.unheardSince(name)
	if known.IsZero() || since.Before(known) {
		t.with(name, func(n *node) { n.unheardSince = later(since, n.answeredAt) })
	}
}

// unheardSince returns zero if the node has shown life since it was found unheard, or we may have missed that it has.
func (t *Tracker) unheardSince(name string) (since time.Time) {
	t.with(name, func(n *node) { since = n.unheardSince })
	// A write that was under way when the node died reaches us a little later.
	if t.lastWrite(name).After(since.Add(kubevip.RenewalSlack)) {
		return time.Time{}
	}
	return since
}

// lastWrite returns when a node's agent or kube-vip last renewed a Lease, or could not have.
func (t *Tracker) lastWrite(name string) time.Time {
	last := later(t.lastRenewalForAll(name), t.APITroubleAt())
	if lease := t.Snapshot.Lease(t.Snapshot.AgentKey(name)); lease != nil {
		return later(last, lease.Since)
	}
	return last
}

// withdrawPodsIfDead is called each second while the node is silent, and so tries again whatever holds it back.
func (i *inspection) withdrawPodsIfDead(ctx context.Context) error {
	key := i.Snapshot.AgentKey(i.name)
	_, isSilent := i.Snapshot.Topology().State.Silent[i.name]
	lease := i.Snapshot.Lease(key)
	if i.Withdraw == nil || !isSilent || lease == nil || !i.node.hasAnswered.Load() ||
		len(i.Snapshot.WithdrawablePods(i.name, i.looksDead)) == 0 {
		return nil
	}
	if i.unheardSince(i.name).IsZero() && !i.isUnreachable(ctx) {
		return nil
	}
	since := i.unheardSince(i.name)
	due := later(since.Add(deadAfter-lastProbeLead), i.lastWrite(i.name).Add(deadAfter))
	// A probe that this inspection has already made must not have begun too early.
	if since.IsZero() || i.Clock.Now().Before(due) || i.probed && i.probedAt.Before(due) {
		i.lookAgain = append(i.lookAgain, later(due, i.Clock.Now()))
		return nil
	}
	if !i.isUnreachable(ctx) || i.isHeardByPeer() || i.mostLookDead() {
		return nil
	}
	// It may be our watch that has stopped.
	live, err := i.GetLease(ctx, key)
	if err != nil || live.ResourceVersion != lease.Object.ResourceVersion || !i.unheardSince(i.name).Equal(since) {
		return err
	}
	livesInItsNamespace := func(pod snapshot.BackingPod) bool {
		renewal := i.lastRenewal(pod.Key.Namespace, i.name)
		return renewal.After(since.Add(kubevip.RenewalSlack)) && i.Clock.Since(renewal) < recentRenewal
	}
	pods := slices.DeleteFunc(i.Snapshot.WithdrawablePods(i.name, i.looksDead), livesInItsNamespace)
	if len(pods) > 0 {
		i.Withdraw(ctx, i.name, pods)
	}
	return nil
}

// isHeardByPeer reports whether another node's agent gets answers from the node.
func (i *inspection) isHeardByPeer() bool {
	for peer := range i.Snapshot.Topology().Nodes.All() {
		report := i.Snapshot.AgentReport(peer.Name)
		hears := slices.Contains(report.Hears, i.name) || report.Checks.ResultOn(i.name).Succeeds()
		if hears && i.Snapshot.AgentIsOnTime(peer.Name) {
			return true
		}
	}
	return false
}

// looksDead takes less than a withdrawal does. It is false for a name that is no node's.
func (i *inspection) looksDead(name string) bool {
	topology := i.Snapshot.Topology()
	node, exists := topology.Nodes.Get(name)
	agentIsLate := topology.Agent(name) != nil && !i.Snapshot.AgentIsOnTime(name)
	witness := slices.Index(i.witnesses, name)
	missedProbe := witness >= 0 && !i.answers[1+witness]
	return exists && (!node.Ready || node.Silent || agentIsLate || missedProbe)
}

// mostLookDead also goes by the nodes that were probed, since most agents of a large cluster report seldom.
func (i *inspection) mostLookDead() bool {
	var all []string
	for node := range i.Snapshot.Topology().Nodes.All() {
		all = append(all, node.Name)
	}
	isMostlyDead := func(nodes []string) bool {
		dead := 0
		for _, node := range nodes {
			if i.looksDead(node) {
				dead++
			}
		}
		return 2*dead > len(nodes)
	}
	return isMostlyDead(all) || isMostlyDead(append([]string{i.name}, i.witnesses...))
}
