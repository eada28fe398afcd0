package move

import (
	"cmp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file decides when a VIP returns to a node that has recovered, and keeps that wait on record.

// isFailback tells the return to a node that recovered from a move that someone asked for, or one that corrects
// the chance result of an election.
func (f Facts) isFailback(holder placement.Verdict) bool {
	settled := f.Lease.Record.Settled
	return !holder.Unwanted && settled.Policy == f.policyDigest() &&
		(settled.Node == holder.Node || settled.Node == f.Group.Decision.Target)
}

// isRecovery leaves out the return from a global leader to which the agents had left the VIP: no node had failed.
func (f Facts) isRecovery(holder placement.Verdict) bool {
	return f.isFailback(holder) && (f.ByAgent || !f.leaseless)
}

func (f Facts) failback(holder placement.Verdict) (step Step, target string) {
	policy, best := f.Group.Lead.Policy, f.Memory.better[0]
	if policy.Failback.Manual {
		setting, lead := placement.FailbackKey, f.Group.Lead
		if policy.FailbackFrom.IsVIPPolicy() {
			setting = "the failback of " + string(policy.FailbackFrom)
		}
		step = wait(FailbackHeld, "stays on %s although %s is preferred, because %s is manual. "+
			"To return it, run: kubectl vip failback %s -n %s", holder.Node, best.name, setting, lead.Name, lead.Namespace)
		step.Notices = []notice.Notice{{Reason: reasonFailbackHeld, Node: best.name, Note: "The VIP " + step.Reason}}
		return step, ""
	}
	step = wait(Returning, "returns to %s", best.name)
	step.Failback = record.Failback{Node: best.name, At: metav1.NewTime(best.since.Add(policy.Failback.Delay))}
	for i, node := range f.Memory.better {
		due := node.since.Add(policy.Failback.Delay)
		if i > 0 {
			// A best node that keeps flapping must not keep the VIP from a steady second best. The doubled delay
			// lets the best win when both recover at about the same time.
			due = due.Add(policy.Failback.Delay)
		}
		if !f.Now.Before(due) {
			return f.handingOver(holder.Node, node.name), node.name
		}
		step = step.until(due)
		if policy.Spread != "" {
			break
		}
	}
	return step, ""
}

// failbackToRecord returns the awaited return if that is news, and far enough off to be worth a write.
func (f Facts) failbackToRecord(awaited record.Failback) record.Failback {
	const worthWriting = 2 * time.Second
	stored := f.Lease.Record.Failback
	if awaited.At.Sub(f.Now) < worthWriting ||
		awaited.Node == stored.Node && awaited.At.Sub(stored.At.Time).Abs() < worthWriting {
		return stored
	}
	return awaited
}

// withKeptFailback returns the Lease, or a blank one, with the failback that the VIPAssignment keeps in its record.
func (f Facts) withKeptFailback() *snapshot.Lease {
	lease := *cmp.Or(f.Lease, &snapshot.Lease{Object: &coordinationv1.Lease{}})
	lease.Record = assignment.Record(f.View)
	return &lease
}

// returnFailbackToLease copies a failback from the VIPAssignment to a Lease that has come into use, and then drops it.
func (f Facts) returnFailbackToLease() Step {
	if f.leaseless || f.Lease == nil || f.ReadOnly || !f.Leads() || !assignment.KeepsFailback(f.View) {
		return Step{}
	}
	if kept := assignment.Record(f.View); kept.Settled != f.Lease.Record.Settled {
		return Step{Action: WriteRecord, Record: kept}
	}
	without := f.Assignment.DeepCopy()
	without.Status.Failback = nil
	return Step{Action: WriteFailback, Assignment: without}
}
