package assignment

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Gap is the kind of a time on no node after which the VIP came back to the same one.
const Gap record.Kind = "Gap"

// history returns the stored one, brought up to a Location.
func history(view snapshot.View, l Location, now time.Time) v1alpha1.History {
	if view.Assignment == nil || view.Group.Succeeds {
		return v1alpha1.History{}
	}
	return withOutages(withMoves(view, l, now), view, l, now)
}

func withMoves(view snapshot.View, l Location, now time.Time) v1alpha1.History {
	stored, h := view.Assignment.Spec, *view.Assignment.Status.History.DeepCopy()
	last, known, arrived := cmp.Or(stored.Holder, stored.FormerHolder), true, arrival(view, l, h, now)
	if stored.Holder != "" {
		h.Unheld, known = loss(view, l, h, arrived)
	}
	if h.Unheld != nil && h.Unheld.Reason == string(LeaseReleased) {
		// kube-vip's release of the Lease can reach us before its cause does.
		if verdict := view.Group.Decision.Of(last); !verdict.Able {
			h.Unheld.Reason = string(verdict.Reason)
		}
	}
	if last == "" || l.Holder == "" || l.Holder == last && h.Unheld == nil {
		return h
	}

	move := v1alpha1.Move{
		Time: metav1.NewTime(arrived), From: last, To: l.Holder,
		Kind: string(cmp.Or(l.Kind, Election)), Reason: string(l.Reason), Recovered: l.Recovered,
	}
	if manual := view.Group.ManualMove; manual != nil && l.Reason == placement.ManualMove {
		move.Note = manual.Reason
	}
	if known {
		move.OnNoNode = &metav1.Duration{}
	}
	if gap := h.Unheld; gap != nil {
		move.OnNoNode.Duration = max(arrived.Sub(gap.Since.Time), 0).Round(time.Millisecond)
		move.Reason, move.Estimated = cmp.Or(gap.Reason, move.Reason), gap.Estimated
		h.Unheld, h.TotalOnNoNode.Duration = nil, h.TotalOnNoNode.Duration+move.OnNoNode.Duration
	}
	list := &h.Moves
	if l.Holder == last {
		list, move.Kind = &h.Gaps, string(Gap)
	}
	*list = withEntry(*list, move)
	return h
}

// withEntry drops the oldest entry of a full list.
func withEntry(list []v1alpha1.Move, newest v1alpha1.Move) []v1alpha1.Move {
	return slices.Insert(list[:min(len(list), v1alpha1.MaxMoves-1)], 0, newest)
}

// lastEntry returns the time of the latest move or gap, which the stored form rounds down, or zero.
func lastEntry(h v1alpha1.History) (at time.Time) {
	for _, list := range [][]v1alpha1.Move{h.Moves, h.Gaps} {
		if len(list) > 0 {
			at = latest(at, list[0].Time.Time)
		}
	}
	return at
}

// arrival is when the VIP came to its holder. Another's clock counts only if it fits between what is known and now.
func arrival(view snapshot.View, l Location, h v1alpha1.History, now time.Time) time.Time {
	at, earliest := l.Since, lastEntry(h)
	if report := view.Reports[l.Holder]; report.TookOver {
		at = time.UnixMilli(report.AtUnixMillis)
	}
	if h.Unheld != nil {
		earliest = h.Unheld.Since.Time
	}
	if l.Holder == view.Assignment.Spec.Holder || at.After(now) ||
		!at.After(latest(earliest, view.Assignment.CreationTimestamp.Time, time.UnixMilli(0))) {
		return now
	}
	return at
}

// loss says since when the stored holder has not had the VIP, or returns nil if there has been no time on no node.
func loss(view snapshot.View, l Location, h v1alpha1.History, arrived time.Time) (gap *v1alpha1.Unheld, known bool) {
	holder, lease := view.Assignment.Spec.Holder, cmp.Or(view.Leader, view.Lease, &snapshot.Lease{})
	since := func(at time.Time, reason placement.Reason) *v1alpha1.Unheld {
		if l.Holder != "" && !at.Before(arrived) {
			return nil
		}
		return &v1alpha1.Unheld{Since: record.MicroTime(at), Reason: string(reason), Estimated: true}
	}
	verdict, reason := view.Group.Decision.Of(holder), l.Reason
	// That the Lease is free, or where it may not go, says less than why the holder lost it.
	if !verdict.Able && (l.Holder == "" && l.MovingTo == "" || reason == "") {
		reason = verdict.Reason
	}
	node, _ := view.Topology.Nodes.Get(holder)
	dead := view.Presence(holder) == snapshot.Unreachable || !node.Ready && view.Topology.Agent(holder) == nil
	byAgent, letGo := view.Assignment.Spec.AnnouncedBy == v1alpha1.Agent, view.Timings(holder).ReleaseDelay()

	switch report := view.Reports[l.Holder]; {
	case l.Holder == holder:
		// A kube-vip that cannot renew drops the address, and its Lease shows only the pause.
		if view.Topology.HasAgents() || lease.Pause <= letGo || arrived.Sub(lease.PauseEnd) > letGo ||
			!lastEntry(h).Before(lease.PauseEnd.Truncate(time.Second)) {
			return nil, true
		}
		return since(arrived.Add(letGo-lease.Pause), placement.LeaseExpired), true
	case report.TookOver && report.AtUnixMillis == 0:
		return nil, false
	case report.TookOver && report.Cause == record.NoReadyPod:
		return nil, true
	case report.TookOver:
		silent := time.Duration(report.SilentMillis) * time.Millisecond
		return &v1alpha1.Unheld{Since: record.MicroTime(arrived.Add(-silent))}, true
	case byAgent && dead && view.AgentLease(holder) != nil:
		return since(view.AgentLease(holder).Since, reason), true
	case byAgent && l.ByAgent:
		return nil, view.IsAlive(holder)
	case l.Expired:
		return since(lease.Since, reason), true
	case (dead || l.Reason == placement.LeaseExpired) && !lease.DisplacedAt.IsZero():
		return since(lease.DisplacedAt, reason), true
	case l.Holder == "":
		return since(arrived, reason), true
	case !l.ByAgent && !lease.SawTakeover:
		return nil, false
	case byAgent || l.ByAgent:
		return nil, true
	case l.Kind == record.Handover || l.Kind == record.HandBack:
		return since(lease.DisplacedAt.Add(letGo), reason), true
	}
	// kube-vip let go and another took over between two of our looks.
	return since(cmp.Or(lease.LeftAt, arrived), reason), true
}

// TimeOnNoNode includes a time that has not ended.
func TimeOnNoNode(h v1alpha1.History, now time.Time) time.Duration {
	return h.TotalOnNoNode.Duration + lengthSoFar(h.Unheld, now)
}

func lengthSoFar(ongoing *v1alpha1.Unheld, now time.Time) time.Duration {
	if ongoing == nil {
		return 0
	}
	return max(now.Sub(ongoing.Since.Time), 0)
}
