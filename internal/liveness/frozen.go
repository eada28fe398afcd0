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
	kubeVipIsSilent := func() bool { return !i.lastRenewalAnywhere(i.name).After(agentDue) }
	if !kernelAnswers || !i.node.hasShakenHands.Load() || !kubeVipIsSilent() {
		return false
	}
	return isLone(i.shakeHands(ctx, append([]string{i.name}, i.witnesses...)...)) && kubeVipIsSilent()
}

func (t *Tracker) lastRenewalAnywhere(name string) (last time.Time) {
	t.with(name, func(n *node) {
		for _, at := range n.renewals {
			last = later(last, at)
		}
	})
	return last
}
