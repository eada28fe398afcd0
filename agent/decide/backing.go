package decide

import (
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// This file is what an agent does for a VIP that kube-vip announces for the moment, because the agents have stood down
// or one of them is lost. kube-vip decides where the VIP is. The agents only close the overlaps and gaps that it
// leaves, on what they see on the wire, and a fence lasts only while another node answers.

const (
	// A cover may last for as long as the API server is away, so it asks less often.
	backingInterval, coverInterval = 200 * time.Millisecond, 600 * time.Millisecond
	// Nobody has the address if so many questions in a row go unanswered: those of a node that has it behind a fence,
	// those of a standby whose holder is dead, and those of a holder, which must outwait a fence that lifts late.
	fencedAsks, standbyAsks, holderAsks = 4, 1, 16
	// These allow for loss. Another node must hear two in a row of a newcomer's.
	backingAnnouncements, newcomerAnnouncements = 3, 5
	// coverRepeat stands in for kube-vip's ARP tick, which brings back a client that has heard another node.
	coverRepeat = 4 * coverInterval
	// coverTime, counted while the API server answers, outlasts an election.
	coverTime = 30 * time.Second
)

type role int

const (
	// idle leaves the node to answer if kube-vip has put the address there.
	idle role = iota
	// checking does too, but asks whether another node answers.
	checking
	// givingWay fences an address that kube-vip has not yet removed, since another node has come to answer.
	givingWay
	// probing asks whether any node answers, and covering answers until one does.
	probing
	covering
)

func (r role) hasAddress() bool { return r == checking || r == givingWay }

type backing struct {
	role role
	// doubts is set when another node may have come by the address unheard.
	doubts bool
	// displaced is set if the node gives way to a newcomer. tookBack is set once it has outlasted a fence.
	displaced, tookBack bool
	// announcedBy is the last other host to announce the address, and announcedAt when.
	announcedBy string
	announcedAt time.Time
	// until ends every role but idle. It is zero while the agent follows the assignment.
	until time.Time
	// asks and announcements are the packets that are left to send, the next of them at sendAt.
	asks, announcements int
	sendAt, repeatAt    time.Time
	// armed is set while a standby hears the holder.
	armed bool
}

func (b *backing) become(now time.Time, next role, asks, announcements int) {
	b.role, b.asks, b.announcements, b.sendAt, b.until = next, asks, announcements, now, now.Add(kubeVipSettles)
	if next == covering {
		b.until, b.repeatAt = now.Add(coverTime), now.Add(coverRepeat)
	}
}

// prepareBacking notes how to go on if the agent ceases to follow the assignment.
func (v *vip) prepareBacking(answers bool) {
	v.backing = backing{armed: v.armed && !v.tookOver}
	switch {
	case answers && v.tookOver:
		v.backing.role = covering
	case answers:
		v.backing.role, v.backing.asks = probing, holderAsks
	case !v.lifted:
		v.backing.role, v.backing.asks = givingWay, fencedAsks
	default:
		v.backing.role = checking
	}
}

// addressChanged takes in that kube-vip has added the address to this node, or removed it.
func (v *vip) addressChanged(now time.Time, present, apiAnswers bool) {
	switch {
	case present && v.backing.doubts && !v.isNamed:
		// The VIP is new to this agent, so the address may have been there for long.
	case present:
		// kube-vip would announce it only at its next tick.
		v.addedAt, v.backing.announcedBy = now, ""
		v.backing.tookBack = false
		v.backing.become(now, idle, 0, newcomerAnnouncements)
	case (v.backing.role == idle || v.backing.role == checking) && !apiAnswers:
		// It gave up for want of the API server, and no other can have won.
		v.backing.become(now, covering, 0, 0)
	}
}

// back adds a VIP that kube-vip announces to a plan.
func (a *Agent) back(now time.Time, v *vip, plan *Plan) {
	b, present := &v.backing, a.isPresent(v)
	if b.until.IsZero() {
		b.become(now, b.role, b.asks, 0)
	}
	if b.role == covering && !a.control.apiAnswers {
		b.until = now.Add(coverTime)
	}
	switch expired := !now.Before(b.until); {
	case b.role == idle:
	case !v.isBacked || present != b.role.hasAddress() || expired && (b.role != givingWay || b.tookBack):
		b.become(now, idle, 0, 0)
	case expired:
		// Nothing shows that the other node was elected. Only once, or two dead kube-vips' nodes would take turns.
		b.tookBack = true
		b.become(now, idle, 0, newcomerAnnouncements)
	}
	if !v.isBacked {
		return
	}

	a.checkForOthers(now, v)
	a.backHolder(now, v, plan)
	if (b.role == givingWay || b.role == probing) && b.asks == 0 && !now.Before(b.sendAt) {
		if present {
			b.become(now, checking, 0, backingAnnouncements)
		} else {
			b.become(now, covering, 0, backingAnnouncements)
		}
	}
	for _, ip := range v.addresses {
		switch {
		case b.role == givingWay:
			plan.Fence = append(plan.Fence, ip)
		case b.role == covering && v.link != "":
			plan.answer(v, ip)
		}
	}
	if b.role != idle {
		plan.HeartbeatPeriod = record.HeartbeatPeriod
		plan.lookAgainAt(b.until)
	}
}

// backHolder has a standby look for the address when the holder dies.
func (a *Agent) backHolder(now time.Time, v *vip, plan *Plan) {
	b := &v.backing
	if !v.isStandby {
		b.armed = false
		return
	}
	plan.ping(v.holder)
	switch verdict := a.verdicts[v.holder.Address].verdict; {
	case verdict == Alive:
		b.armed = true
	case b.armed && verdict != Unheard:
		b.armed = false
		if b.role == idle && !a.isPresent(v) {
			b.become(now, probing, standbyAsks, 0)
		}
	}
}

// sendForBacking comes after the agents' own packets. Under a cap, the one that is due longest goes first.
func (a *Agent) sendForBacking(now time.Time, backed []*vip, plan *Plan) {
	backed = slices.DeleteFunc(backed, func(v *vip) bool { return v.backing.role == idle && v.backing.announcements == 0 })
	slices.SortStableFunc(backed, func(a, b *vip) int { return a.backing.sendAt.Compare(b.backing.sendAt) })
	for _, v := range backed {
		a.sendForOne(now, v, plan)
	}
}

func (a *Agent) sendForOne(now time.Time, v *vip, plan *Plan) {
	b, cannotSend := &v.backing, v.link != "" && !a.linkUp[v.link] || v.link == "" && !a.isPresent(v)
	repeats := b.role == covering && !now.Before(b.repeatAt)
	announces := b.announcements > 0 || repeats
	asks := b.role == checking || b.announcements == 0 && (b.asks > 0 || b.role == covering)
	packets := 1
	if announces && asks {
		packets++
	}
	switch {
	case cannotSend:
	case now.Before(b.sendAt):
		plan.lookAgainAt(b.sendAt)
	case !announces && !asks:
	case !a.budget.spend(now, packets*len(v.addresses)):
		plan.lookAgainAt(a.budget.freeAt)
	default:
		for _, ip := range v.addresses {
			address := Address{Interface: v.link, IP: ip}
			if announces {
				plan.Announce = append(plan.Announce, Announcement{Address: address, AsReply: b.announcements%2 == 0})
			}
			if asks {
				plan.Ask = append(plan.Ask, address)
			}
		}
		b.asks, b.announcements, b.sendAt = max(b.asks-1, 0), max(b.announcements-1, 0), now.Add(backingInterval)
		if announces {
			b.repeatAt = now.Add(coverRepeat)
		}
		// The announcements of a node that checks are too far apart to pass for a newcomer's.
		if b.role == checking || b.role == covering && b.announcements == 0 {
			b.sendAt = now.Add(coverInterval)
		}
		plan.lookAgainAt(b.sendAt)
	}
}
