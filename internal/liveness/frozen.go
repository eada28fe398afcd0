package liveness

import (
	"context"
	"time"
)

// This file tells a node whose programs have all stopped from one whose agent restarts. The kernel answers on both.

// handshakeTimeout outlasts one lost packet, and a kubelet that is busy.
const handshakeTimeout = 1500 * time.Millisecond

func (t *Tracker) shakeHands(ctx context.Context, nodes ...string) []bool {
	answers := t.Handshaker(ctx, handshakeTimeout, t.kubeletsOf(nodes)...)
	for i, name := range nodes {
		if answers[i] {
			t.with(name, func(n *node) { n.hasShakenHands.Store(true) })
		}
	}
	return answers
}

// isFrozen reports whether the kubelet alone completes no handshake, and kube-vip has renewed nothing since the agent
// should have. The node must have been probed.
func (i *inspection) isFrozen(ctx context.Context, agentDue time.Time) bool {
	kernelAnswers := len(i.answers) > 0 && i.answers[0]
	kubeVipIsSilent := func() bool { return !i.lastRenewalForAll(i.name).After(agentDue) }
	if !kernelAnswers || !i.node.hasShakenHands.Load() || !kubeVipIsSilent() {
		return false
	}
	return isLone(i.shakeHands(ctx, append([]string{i.name}, i.witnesses...)...)) && kubeVipIsSilent()
}

// lastRenewalForAll returns up to when a node's kube-vip has renewed Leases in two namespaces. A tenant can fake the
// renewals of one.
func (t *Tracker) lastRenewalForAll(name string) (secondLast time.Time) {
	t.with(name, func(n *node) {
		var last time.Time
		for _, at := range n.renewals {
			if at.After(last) {
				last, at = at, last
			}
			secondLast = later(secondLast, at)
		}
	})
	return secondLast
}
