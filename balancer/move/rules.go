package move

import (
	"fmt"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file is what hard rules and VIPPolicies add to the steps.

// barred is the state of a VIP that only its hard rules keep off every node.
func (f Facts) barred() Step {
	return wait(Unheld, "is on no node, because none that is able meets %s", placement.DescribeRules(f.Group.Rules))
}

// followsVIPPolicy reports whether a step begins a move of a working VIP that a VIPPolicy calls for. One edit may call
// for hundreds.
func (f Facts) followsVIPPolicy(step Step) bool {
	move, policy := step.Record.Move, f.Group.Lead.Policy
	if f.at.Holder == "" || move.To == "" || !move.Started.Equal(new(record.MicroTime(f.Now))) {
		return false
	}
	switch move.Reason {
	case placement.NotAllowed:
		rule := f.Group.Decision.BrokenRule(f.at.Holder)
		return rule != nil && rule.From.IsVIPPolicy() && f.IsAlive(f.at.Holder) && f.Group.Serves(f.at.Holder)
	case placement.NotListed, placement.LowerPriority:
		return policy.PriorityFrom.IsVIPPolicy()
	case placement.SpreadFuller:
		return policy.SpreadFrom.IsVIPPolicy()
	default:
		return false
	}
}

// DescribeManualMove says until when a manual move lasts, and why it was made.
func DescribeManualMove(manual *v1alpha1.ManualMove) string {
	text := "moved to " + manual.Node + " by hand, until that is undone"
	if manual.Until != nil {
		text = "moved to " + manual.Node + " by hand, until " + manual.Until.UTC().Format(time.RFC3339)
	}
	if manual.Reason != "" {
		text += fmt.Sprintf(" (%q)", manual.Reason)
	}
	return text
}

// PrioritySetting names the place in which a priority is written.
func PrioritySetting(policy placement.Policy) string {
	if policy.PriorityFrom.IsVIPPolicy() {
		return "the priority of " + string(policy.PriorityFrom)
	}
	return placement.PriorityKey
}
