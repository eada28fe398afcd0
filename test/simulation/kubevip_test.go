package simulation

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// hangPoll is how soon a hanging request notices that it can go on.
const hangPoll = 100 * time.Millisecond

// elector is one node's kube-vip for one Service: client-go's leader election, and what kube-vip does around it.
type elector struct {
	*world
	node      *node
	vip       *vip
	leaseKey  snapshot.Key
	notBefore time.Duration

	// term voids the timers of an election that has ended.
	term                                 int
	running, elected, hasAddress, usedUp bool
	// leftBehind is an address that kube-vip left on the interface: it was killed, or the address is shared.
	leftBehind, ticking bool
	observed            coordinationv1.LeaseSpec
	observedAt          time.Duration
}

func (e *elector) later(delay time.Duration, do func()) {
	term := e.term
	e.after(delay, func() {
		if e.term == term {
			do()
		}
	})
}

// afterHang goes on with a request that hangs, once it may have come free.
func (e *elector) afterHang(do func()) {
	term := e.term
	e.atNextFault(func() {
		if e.term == term {
			do()
		}
	})
}

func (e *elector) isOnInterface() bool { return e.hasAddress || e.leftBehind }

// follow starts or stops the election as the Service's endpoints say. It learns of them through the API server.
func (e *elector) follow() {
	switch {
	case e.node.dead > 0 || e.node.kubeVipDown > 0:
		return
	case e.api.linkFrom(e.node) != up:
		e.afterHang(func() { e.later(between(e.rand, 0, time.Second-hangPoll), e.follow) })
		return
	case e.now < e.notBefore:
		e.later(between(e.rand, hangPoll, time.Second), e.follow)
		return
	}
	wanted := e.stock || e.hasEndpoint()
	switch {
	case e.stock && e.elected:
		e.setAddress(e.hasEndpoint())
	case wanted && !e.running && !e.usedUp:
		e.running, e.observed = true, coordinationv1.LeaseSpec{}
		e.vip.onCampaign()
		e.vip.account()
		e.campaign()
	case !wanted && e.running:
		e.keepSharedAddress()
		e.quit(true)
	}
}

// keepSharedAddress is for an election that ends. kube-vip does not remove an address that another Service has too.
func (e *elector) keepSharedAddress() {
	e.leftBehind = e.leftBehind || e.hasAddress && e.shared && !e.stock
}

func (e *elector) hasEndpoint() bool {
	return e.node.podServing() ||
		e.policy == corev1.ServiceExternalTrafficPolicyCluster && slices.ContainsFunc(e.nodes, (*node).podServing)
}

func (e *elector) setAddress(has bool) {
	e.hasAddress = has
	if has && !e.ticking {
		e.ticking = true
		e.after(between(e.rand, 0, arpTick), e.tick)
	}
	e.node.linksChanged()
	e.vip.account()
}

// quit is a stop that the election did not bring about.
func (e *elector) quit(graceful bool) {
	if e.hasAddress || e.vip.leaseHolder() == e.node.name {
		e.vip.onStop(e.node, graceful && e.running && e.leads() && e.api.linkFrom(e.node) == up)
	}
	e.stop(graceful)
}

func (v *vip) leaseHolder() string {
	if lease := v.api.leases[v.leaseKey]; lease != nil {
		return *lease.Spec.HolderIdentity
	}
	return ""
}

// noteTakeover tells the bound if the Lease that this kube-vip has just written was another's.
func (e *elector) noteTakeover(holder string, expired bool) {
	if holder != "" && holder != e.node.name {
		e.vip.onTakeover(holder, expired)
	}
}

// stop drops the address and, if graceful, then blanks the holder, going by what it last saw.
func (e *elector) stop(graceful bool) {
	led := e.running && e.leads()
	e.term++
	e.running, e.elected, e.hasAddress = false, false, false
	e.node.linksChanged()
	e.vip.account()
	if graceful && led && e.api.linkFrom(e.node) == up {
		e.after(e.latency(), e.release)
	}
}

func (e *elector) release() {
	lease := e.api.leases[e.leaseKey].DeepCopy()
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: ptr.To(""), LeaseDurationSeconds: ptr.To[int32](1), RenewTime: e.node.stamp(),
	}
	e.noteTakeover(e.vip.leaseHolder(), false)
	e.logf("%s releases %s", e.node.name, e.vip.name)
	e.api.putLease(lease)
}

func (e *elector) leads() bool { return ptr.Deref(e.observed.HolderIdentity, "") == e.node.name }

func (e *elector) campaign() {
	e.try(func(won bool) {
		if !won {
			e.later(between(e.rand, e.timings.RetryPeriod, e.timings.RetryPeriod*22/10), e.campaign)
			return
		}
		e.elected, e.leftBehind = true, false
		if e.node.onNetwork() {
			e.vip.gaps.resets = append(e.vip.gaps.resets, e.now)
		}
		e.setAddress(!e.stock || e.hasEndpoint())
		e.renew()
	})
}

// renew tries every retry period until the deadline, and after a success starts again one retry period later.
func (e *elector) renew() {
	renewed := false
	deadline := e.now + e.timings.RenewDeadline
	var attempt func()
	attempt = func() {
		e.try(func(won bool) {
			renewed = won
			if won {
				e.later(e.timings.RetryPeriod, e.renew)
			} else if e.now+e.timings.RetryPeriod < deadline {
				e.later(e.timings.RetryPeriod, attempt)
			}
		})
	}
	e.later(e.timings.RenewDeadline, func() {
		if !renewed {
			e.term++
			e.vip.onDeadline(e.node)
			e.lose(e.now + e.timings.RenewDeadline)
		}
	})
	attempt()
}

// lose keeps the address while its release call hangs, for up to a second deadline.
func (e *elector) lose(giveUp time.Duration) {
	if e.api.linkFrom(e.node) == hangs && e.now < giveUp {
		e.later(hangPoll, func() { e.lose(giveUp) })
		return
	}
	e.logf("%s has lost %s", e.node.name, e.vip.name)
	// Losing a Lease that it was not asked to give up is a fault of the node's own.
	e.node.everFaulty = e.node.everFaulty || e.neverCompetesAgain || e.leads() && e.api.linkFrom(e.node) == up
	e.usedUp = e.neverCompetesAgain
	e.vip.onLoss(e.node)
	e.keepSharedAddress()
	// client-go returns from its election only after the release, so the next election cannot overtake that.
	if e.leads() && e.api.linkFrom(e.node) == up {
		e.release()
	}
	e.stop(false)
	e.later(2*e.latency()+20*time.Millisecond, e.follow)
}

// try is client-go's tryAcquireOrRenew.
func (e *elector) try(done func(won bool)) {
	switch e.api.linkFrom(e.node) {
	case hangs:
		e.afterHang(func() { e.try(done) })
		return
	case refused:
		done(false)
		return
	case up:
	}
	stored := e.api.leases[e.leaseKey]
	claim := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Namespace: e.leaseKey.Namespace, Name: e.leaseKey.Name,
	}}
	if stored != nil {
		e.observe(stored.Spec)
		valid := e.now < e.observedAt+time.Duration(*stored.Spec.LeaseDurationSeconds)*time.Second
		if *stored.Spec.HolderIdentity != "" && valid && !e.leads() {
			done(false)
			return
		}
		claim.ObjectMeta = stored.ObjectMeta
	}
	claim.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &e.node.name, RenewTime: e.node.stamp(),
		LeaseDurationSeconds: ptr.To(int32(e.timings.Duration.Seconds())),
	}
	admitted, delay := true, e.latency()
	if (stored == nil || !e.leads()) && !e.stock {
		admitted, delay = e.admit(stored, claim)
		e.vip.onAdmission(claim.ResourceVersion, admitted, delay)
	}
	e.later(delay, func() {
		holder := e.vip.leaseHolder()
		won := admitted && e.api.linkFrom(e.node) == up && e.api.writeLease(claim) == nil
		if won {
			e.observe(claim.Spec)
			e.noteTakeover(holder, true)
		}
		done(won)
	})
}

// observe restarts the expiry clock only if the record differs, and client-go compares times in whole seconds.
func (e *elector) observe(spec coordinationv1.LeaseSpec) {
	old := e.observed
	if old.RenewTime == nil || *old.HolderIdentity != *spec.HolderIdentity ||
		old.RenewTime.Unix() != spec.RenewTime.Unix() {
		e.observedAt = e.now
	}
	e.observed = spec
}
