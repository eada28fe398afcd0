package webhook

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	notAClaim    Reason = "NotAClaim"
	notManaged   Reason = "NotManaged"
	unexpected   Reason = "Unexpected"
	expired      Reason = "Expired"
	opened       Reason = "Opened"
	chosen       Reason = "Chosen"
	lastHolder   Reason = "LastHolder"
	windowPassed Reason = "WindowPassed"
	reserved     Reason = "Reserved"
	forbidden    Reason = "NotAllowed"
)

const catchUpPoll, catchUpTime = 10 * time.Millisecond, 250 * time.Millisecond

// Gate keeps a free Lease for placement's choice, for no longer than that node needs to claim it. A node
// that a hard rule forbids is denied for good.
// It only ever denies: a claimant believes whatever it sent, so rewriting the holder would put the VIP on two nodes.
type Gate struct {
	clock   clock.PassiveClock
	cluster *snapshot.Snapshot
	synced  func() bool
	denials *denials
}

// NewGate returns a Gate that admits everything until synced reports true.
func NewGate(clock clock.PassiveClock, cluster *snapshot.Snapshot, synced func() bool) *Gate {
	g := &Gate{clock: clock, cluster: cluster, synced: synced, denials: newDenials(clock)}
	cluster.Listen(snapshot.Listener{Lease: func(key snapshot.Key) {
		if lease := cluster.Lease(key); lease != nil && lease.Phase == snapshot.Held {
			g.denials.forgetCreation(key)
		}
	}})
	return g
}

// Claim is a write to a Lease.
type Claim struct {
	// Old is nil if the Lease is being created.
	Old, New *coordinationv1.Lease
	DryRun   bool
}

// Judge returns why a claim is denied, or "" if it is admitted.
func (g *Gate) Judge(claim Claim) (denial string, reason Reason) {
	claimed := snapshot.ReadLease(claim.New, g.clock.Now())
	old := &snapshot.Lease{Object: &coordinationv1.Lease{}}
	if claim.Old != nil {
		old = snapshot.ReadLease(claim.Old, g.clock.Now())
	}
	switch {
	case claimed.Phase != snapshot.Held || claimed.Holder() == old.Holder():
		return "", notAClaim
	case !g.synced():
		return "", undecided
	}

	view := g.cluster.View(client.ObjectKeyFromObject(claim.New))
	claimant := view.Topology.NodeOf(claimed.Holder())
	if view.Group != nil && !view.Topology.State.Settings.DryRun && view.Group.Decision.BrokenRule(claimant) != nil &&
		(view.Group.Decision.Target != "" || !view.SharesLease()) {
		return fmt.Sprintf("the hard rule %s keeps this VIP off node %s",
			view.Group.Decision.BrokenRule(claimant), claimant), forbidden
	}
	switch {
	case old.Phase == snapshot.Held || old.Phase == snapshot.Assigned:
		// Only an expired Lease is taken from a node, and that node may be our choice, dead for all we know.
		return "", expired
	case old.Open():
		return "", opened
	case !view.Named || view.Group != nil && view.Group.Decision.Target == "":
		return "", unexpected
	case view.Group == nil || view.Group.Unsteered:
		return "", notManaged
	case view.Topology.State.Settings.DryRun:
		return "", dryRun
	}
	choice := view.Group.Decision.Target
	if target, isPlaceholder := record.PlaceholderTarget(old.Holder()); isPlaceholder {
		choice = target
	}
	switch decision := view.Group.Decision; {
	// A kube-vip that takes part in the global election claims no Service's Lease.
	case claimant == "" || !decision.Of(choice).Able || view.Topology.Fleet.On(choice).Election == kubevip.Global:
		return "", undecided
	case claimant == choice:
		return "", chosen
	case claim.Old != nil && old.Phase == snapshot.Released && heldLast(view, claimant) && decision.Of(claimant).Able:
		return "", lastHolder
	case g.denials.outlasted(view.Key, vacancyOf(view, old), pickupWindow(view, choice, claimed), claim.DryRun):
		return "", windowPassed
	}
	return "this Lease is kept for node " + choice + "; it opens to all if that node does not claim it within seconds",
		reserved
}

func heldLast(view snapshot.View, node string) bool {
	if view.Lease != nil && view.Lease.LastHolder != "" {
		return view.Topology.NodeOf(view.Lease.LastHolder) == node
	}
	return view.Topology.NodeOf(view.Services[0].VIPHost()) == node
}

func pickupWindow(view snapshot.View, choice string, claimed *snapshot.Lease) time.Duration {
	seen := claimed.Seen
	if view.Lease != nil {
		seen.RetryPeriod = view.Lease.Seen.RetryPeriod
	}
	return view.Topology.Timings(choice, seen).PickupWindow()
}

func (g *Gate) judgeWith(decoder admission.Decoder) judge {
	return func(ctx context.Context, request admission.Request) (admission.Response, Reason) {
		claim := Claim{New: &coordinationv1.Lease{}, DryRun: ptr.Deref(request.DryRun, false)}
		if err := decoder.Decode(request, claim.New); err != nil {
			return admitDespite(ctx, err)
		}
		claim.New.Namespace = request.Namespace
		if len(request.OldObject.Raw) > 0 {
			claim.Old = &coordinationv1.Lease{}
			if err := decoder.DecodeRaw(request.OldObject, claim.Old); err != nil {
				return admitDespite(ctx, err)
			}
		}
		var denial string
		var reason Reason
		// A new Lease that we see no cause for means that kube-vip's watches are milliseconds ahead of ours.
		_ = wait.PollUntilContextTimeout(ctx, catchUpPoll, catchUpTime, true, func(context.Context) (bool, error) {
			denial, reason = g.Judge(claim)
			return reason != unexpected || claim.Old != nil, nil
		})
		if denial != "" {
			return admission.Denied(denial), reason
		}
		return admission.Allowed(""), reason
	}
}
