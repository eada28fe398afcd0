package simulation

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// This file is "The bound" of docs/failure-modes.md: what each event of a play may cost, and from when.

// roundTrips covers the few requests and watch events between a cause and its effect.
const roundTrips = 200 * time.Millisecond

// allowance is a span after an event in which a VIP may be on no node, or on two.
type allowance struct {
	cause string
	span
	// extra is added if no balancer was at work at some time in needsBalancer, which defaults to the span.
	extra         time.Duration
	needsBalancer span
	// unlessShared voids the allowance if the same event hit the VIP under kube-vip alone, which then pays as well.
	unlessShared bool
}

func (w *world) window() time.Duration { return w.timings.PickupWindow() }

// holdOver is how long after its last renewal a displaced kube-vip keeps the address.
func (w *world) holdOver() time.Duration { return w.timings.RetryPeriod + w.timings.RenewDeadline }

func (w *world) next(length time.Duration) span { return span{w.now, w.now + length} }

func (v *vip) allowGap(cause string, length, extra time.Duration) {
	v.gaps.allow(allowance{cause: cause, span: v.next(length), extra: extra})
}

func (v *vip) allowOverlap(cause string, length time.Duration) {
	v.overlaps.allow(allowance{cause: cause, span: v.next(length + roundTrips)})
}

func (v *vip) isOnKubeVip(name string) bool {
	return slices.ContainsFunc(v.electors, func(e *elector) bool { return e.hasAddress && e.node.name == name })
}

// onStop sees a kube-vip stop that has the address or the Lease.
func (v *vip) onStop(n *node, released bool) {
	if released {
		v.allowGap("the holder releases", v.window(), 0)
		return
	}
	if v.leaseHolder() != n.name {
		// It has no renewal left to miss, so nobody can tell.
		v.allowGap("the old holder vanishes during a move", v.holdOver(), 0)
		return
	}
	// The two plays differ in when the holder last renewed, and in when the candidates look.
	v.gaps.allow(allowance{
		cause: "the holder vanishes", span: v.next(v.timings.RetryPeriod + roundTrips),
		extra: 2 * v.window(), needsBalancer: v.next(v.timings.Duration),
	})
	// kube-vip alone pays less if the address was left on a node, or if the holder had missed renewals anyway.
	if len(v.replicas) == 0 && (slices.ContainsFunc(v.electors, func(e *elector) bool { return e.leftBehind }) ||
		n.clock.Since(v.api.leases[v.leaseKey].Spec.RenewTime.Time) > v.timings.RetryPeriod+roundTrips) {
		return
	}
	v.gaps.allow(allowance{
		cause: "the holder vanishes, in this play only", span: v.next(v.timings.Duration + roundTrips),
		extra: 2 * v.window(), unlessShared: true,
	})
}

// onDeadline sees a holder's renew deadline run out.
func (v *vip) onDeadline(n *node) {
	if v.api.linkFrom(n) == hangs {
		v.allowOverlap("the old holder's release hangs", v.timings.RenewDeadline)
	}
}

// onLoss sees a holder give up the address after its renew deadline.
func (v *vip) onLoss(n *node) {
	switch {
	case v.leaseHolder() == n.name:
		v.allowGap("the holder cannot renew", v.window(), v.window())
	case v.api.linkFrom(n) != up:
		v.onOutage(v.api.linkFrom(n))
	}
}

// onOutage sees requests begin to fail. Under kube-vip alone the VIP may be at rest, and so stay up for longer.
func (v *vip) onOutage(requests link) {
	if v.isOnKubeVip(v.leaseHolder()) {
		return
	}
	length := v.holdOver()
	if requests == hangs {
		length += v.timings.RenewDeadline
	}
	v.allowGap("the API fails during a move", length, 0)
}

// onRecovery sees the end of a fault that kept some kube-vip from competing.
func (v *vip) onRecovery(reconnected bool) {
	v.allowGap("a fault ends", v.window(), 0)
	if reconnected && v.holderIsGone() {
		v.allowGap("expiry counts anew after an outage", v.timings.Duration+roundTrips, 2*v.window())
	}
}

// onCampaign sees a kube-vip begin an election, as it does at its start and after it has lost one.
func (v *vip) onCampaign() {
	if v.holderIsGone() {
		v.allowGap("a restarted kube-vip counts expiry anew", 0, v.timings.Duration+v.window())
	}
}

func (v *vip) holderIsGone() bool {
	return slices.ContainsFunc(v.electors, func(e *elector) bool { return e.node.name == v.leaseHolder() && !e.running })
}

// onAdmission sees the API server's answer to a claim on the given version of the Lease.
func (v *vip) onAdmission(version string, admitted bool, delay time.Duration) {
	if delay > roundTrips {
		v.allowGap("a webhook is dead or slow", delay, 0)
	}
	if admitted {
		return
	}
	if _, known := v.firstDenial[version]; !known {
		v.firstDenial[version] = v.now
	}
	// Each replica times its own window, and the claimant may then take another to try again.
	limit := v.firstDenial[version] + time.Duration(2*len(v.replicas))*v.window()
	v.allowGap("the gate denies", min(delay+v.window(), limit-v.now), 0)
}

// onTakeover sees a kube-vip overwrite or blank another holder.
func (v *vip) onTakeover(holder string, expired bool) {
	if _, isPlaceholder := record.PlaceholderTarget(holder); isPlaceholder && expired {
		v.allowOverlap("a placeholder expires", 2*v.timings.RetryPeriod)
		return
	}
	v.allowOverlap("kube-vip displaces a holder", v.holdOver())
}

// onMove sees a balancer write a holder.
func (v *vip) onMove(holder string, move record.Move) {
	if _, isPlaceholder := record.PlaceholderTarget(holder); isPlaceholder {
		v.placeholderSkew = v.writerSkew()
		v.gaps.allow(allowance{
			cause: "a handover is finished late, or not at all",
			// If the old holder is the only candidate, it waits the placeholder out anew once it has let go.
			span: v.next(0), extra: v.holdOver() + v.timings.RenewDeadline + v.window(),
			// The handover is timed from the last renewal that the balancer saw.
			needsBalancer: span{v.now - v.timings.RetryPeriod, v.now + v.holdOver()},
		})
		return
	}
	if holder == "" {
		v.allowGap("the Lease is opened to all", v.window(), 0)
		if v.isOnKubeVip(move.From) {
			v.allowOverlap("a hand-back is not picked up", v.holdOver())
		}
		return
	}
	// The write restarts every candidate's clock, which matters if nobody undoes it when the target fails.
	v.allowGap("a target is written", v.window()+roundTrips, v.timings.Duration+v.window())

	switch {
	case move.Kind == record.Follow:
		v.allowOverlap("the Lease follows, and the fence goes", v.holdOver())
	case move.Kind == record.Handover && (move.Careful || v.placeholderSkew != v.writerSkew()):
		v.allowOverlap("a careful handover", v.holdOver())
	case !v.nodeNamed(move.From).podReady() || move.Kind == record.Failover && move.Reason == placement.NoReadyEndpoint:
		v.allowOverlap("a move from a pod that is not ready", v.holdOver())
	case move.Kind == record.Handover:
		v.allowOverlap("a timed handover", v.timings.RetryPeriod/2)
	}
}

// writerSkew matters because a balancer that finishes another's handover reads the time for it off its own clock.
func (w *world) writerSkew() time.Duration { return w.api.leader.node.clock.skew }
