package decide

import (
	"net/netip"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	// epochWait is how long a holder gives its watch to explain another node's announcement.
	epochWait = 250 * time.Millisecond
	// youngTerm is how long another agent may go on announcing by the last term.
	youngTerm = time.Second
	// formerTerm is the same for the former holder's kube-vip, which has no fence while its agent starts.
	formerTerm = 15 * time.Second
	// unanswered is how long an address may go without an answer before this node stops keeping silent about it.
	unanswered = 3 * time.Second
	// afterCarrier is the same for a holder that has been away, and asks before it announces.
	afterCarrier = 300 * time.Millisecond
	// watchSkew outlasts the time between two agents' news of one change.
	watchSkew = 2 * time.Second
	// kubeVipSettles outlasts the time for which a displaced kube-vip keeps an address at its defaults.
	kubeVipSettles = 15 * time.Second
	// unheardAfter and rivalFor keep the report steady.
	unheardAfter, rivalFor = 5 * time.Second, 10 * time.Second
)

type vip struct {
	orders
	memory
	left    leftChain
	backing backing
	// addedAt is when kube-vip was last seen to add the address.
	addedAt time.Time
	// termBegan outlasts a stand-down, which the memory does not.
	termBegan time.Time
	// resumes is set until this node has announced a VIP that it fenced, and that is its kube-vip's again.
	resumes bool
}

// leftChain is where a node that has left the chain, or become its end, goes on passing packets for a moment. Others
// may learn of that later, and a packet that ended here would reset a connection of the node that came after it.
type leftChain struct {
	link  string
	next  []netip.Addr
	until time.Time
}

// memory lasts for one term.
type memory struct {
	since time.Time
	// watchingSince is when this node became the standby, which may change within a term.
	watchingSince time.Time
	// armed is set once a standby has heard the holder.
	armed, tookOver, witnessed bool
	// silentMillis and atUnixMillis are those of the takeover, as reported.
	silentMillis, atUnixMillis int64
	// yielded is set while this node should answer, and leaves it to another. lifted is set while it should fence,
	// and leaves it to kube-vip.
	yielded, lifted bool
	// giveUpAt is when to stop waiting for another node to answer, and askAt when to ask next. Both are zero unless
	// this node is asking.
	giveUpAt, askAt time.Time
	// contestAt is when to announce for a kube-vip that has won the address while this agent had no API server.
	contestAt time.Time
	// announceAt is when to announce next, and announced counts how often it has since it last began afresh.
	announceAt time.Time
	announced  int
	// rival has announced the address since rivalSince, last at rivalAt.
	rival               string
	rivalSince, rivalAt time.Time
}

func newMemory(now time.Time) memory { return memory{since: now, announceAt: now} }

func (v *vip) shouldAnswer() bool { return v.isHolder || v.tookOver }

func (v *vip) announceAfresh(at time.Time) {
	v.announced = 0
	if at.Before(v.announceAt) {
		v.announceAt = at
	}
}

// carrierReturned makes a holder ask first, since another node may have taken over meanwhile.
func (v *vip) carrierReturned(now time.Time) {
	v.backing.doubts = true
	if v.shouldAnswer() {
		v.yielded, v.giveUpAt, v.askAt = true, now.Add(afterCarrier), now
	}
}

// heard reports whether another host's claim changes anything.
func (v *vip) heard(now time.Time, mac string, apiAnswers bool) bool {
	switch {
	case v.isHolder && v.yielded && apiAnswers:
		// Only a takeover outranks the assignment, so nothing else puts off the time to resume.
		v.noteRival(now, mac)
		if mac == v.standbyMAC && !v.giveUpAt.IsZero() {
			v.giveUpAt = now.Add(unanswered)
		}
	case v.yielded || !v.shouldAnswer():
		changed := v.lifted
		v.lifted = false
		if !v.giveUpAt.IsZero() {
			v.giveUpAt = now.Add(unanswered)
		}
		return changed
	case v.tookOver && mac == v.holder.MAC:
		// A takeover stands until the epoch changes. A holder that does not yield knows of an epoch that we cannot see.
		v.noteRival(now, mac)
		v.yielded = !apiAnswers && v.rivalPersists()
		v.announceAfresh(now)
	case !apiAnswers, v.isHolder && mac == v.standbyMAC && now.Sub(v.since) > v.standbyMayLag():
		v.yielded = true
	default:
		v.noteRival(now, mac)
		v.announceAfresh(now.Add(epochWait))
	}
	return true
}

// standbyMayLag is how far into a term the standby's announcements are no takeover.
func (v *vip) standbyMayLag() time.Duration {
	if v.standbyIsFormer {
		return formerTerm
	}
	return youngTerm
}

func (v *vip) noteRival(now time.Time, mac string) {
	if mac != v.rival || now.Sub(v.rivalAt) >= rivalFor {
		v.rival, v.rivalSince = mac, now
	}
	v.rivalAt = now
}

func (v *vip) rivalPersists() bool { return v.rivalAt.Sub(v.rivalSince) > youngTerm }

// decide adds one VIP to a plan, and reports whether it has a packet to send now.
func (a *Agent) decide(now time.Time, v *vip, plan *Plan) (sends bool) {
	a.watchHolder(now, v, plan)
	a.awaitAnswer(now, v, plan)
	a.contest(now, v, plan)
	answers := v.shouldAnswer() && !v.yielded
	v.prepareBacking(answers)
	link, chain := v.link, v.next
	if now.Before(v.left.until) {
		link, chain = v.left.link, v.left.next
		plan.lookAgainAt(v.left.until)
	}
	for _, ip := range v.addresses {
		switch {
		case answers:
			plan.answer(v, ip)
		case !v.lifted:
			plan.Fence = append(plan.Fence, ip)
		}
		if next := sameFamily(chain, ip); next.IsValid() && a.options.KeepConnections {
			plan.Forward[ip] = Address{Interface: link, IP: next}
		}
	}
	a.report(now, v, plan)
	due := v.askAt
	if answers {
		due = v.announceAt
	}
	if due.After(now) {
		plan.lookAgainAt(due)
	}
	return !due.IsZero() && !due.After(now) && (v.link == "" || a.linkUp[v.link])
}

func (a *Agent) watchHolder(now time.Time, v *vip, plan *Plan) {
	if v.isHolder {
		plan.ping(v.former)
	}
	if !v.isStandby && !v.tookOver {
		v.armed, v.watchingSince = false, time.Time{}
		return
	}
	if v.watchingSince.IsZero() {
		v.watchingSince = now
	}
	plan.ping(v.holder)
	found := a.verdicts[v.holder.Address]
	switch verdict := found.verdict; {
	case verdict == Alive:
		v.armed = true
	case v.armed && !v.tookOver && verdict != Unheard && a.linkUp[v.link]:
		v.tookOver, v.witnessed, v.lifted = true, verdict == Dead, false
		v.silentMillis, v.atUnixMillis = now.Sub(found.lastHeard).Milliseconds(), now.UnixMilli()
		v.announceAfresh(now)
	}
}

// awaitAnswer keeps asking for an address that this node is silent about on its own judgement, and breaks the silence
// if nobody answers. Without the API server that includes a fence, wherever kube-vip has the address.
func (a *Agent) awaitAnswer(now time.Time, v *vip, plan *Plan) {
	unsure := !v.shouldAnswer() && !v.isForbidden && !a.control.apiAnswers && a.isPresent(v)
	v.lifted = v.lifted && unsure
	switch {
	case !v.yielded && !unsure:
		v.giveUpAt, v.askAt = time.Time{}, time.Time{}
		return
	case v.lifted:
		return
	case v.giveUpAt.IsZero():
		v.giveUpAt, v.askAt = now.Add(unanswered), now
	case !now.Before(v.giveUpAt.Add(a.stagger)) && v.askAt.After(now):
		v.yielded, v.lifted, v.giveUpAt, v.askAt = false, unsure, time.Time{}, time.Time{}
		v.announceAfresh(now)
		if v.lifted {
			v.askAt = now.Add(askWhileLifted)
		}
		return
	}
	if at := v.giveUpAt.Add(a.stagger); at.After(now) {
		plan.lookAgainAt(at)
	}
}

// contest lifts the fence once, with an announcement. The holder's agent may lack the API server too, and so not know
// that its pod has gone. It then yields. One that does know answers again, which brings the fence back.
func (a *Agent) contest(now time.Time, v *vip, plan *Plan) {
	switch {
	case v.contestAt.IsZero():
	case a.control.apiAnswers || v.shouldAnswer() || v.isVacant || v.isForbidden || v.lifted || !a.isPresent(v):
		v.contestAt = time.Time{}
	case now.Before(v.contestAt):
		plan.lookAgainAt(v.contestAt)
	case !a.budget.spend(now, len(v.addresses)):
		plan.lookAgainAt(a.budget.freeAt)
	default:
		v.contestAt, v.giveUpAt, v.askAt, v.lifted = time.Time{}, time.Time{}, now.Add(askWhileLifted), true
		for _, ip := range v.addresses {
			plan.Announce = append(plan.Announce, Announcement{Address: Address{Interface: v.link, IP: ip}})
		}
	}
}

func (a *Agent) report(now time.Time, v *vip, plan *Plan) {
	report := record.VIPReport{
		TookOver: v.tookOver, Witnessed: v.witnessed, SilentMillis: v.silentMillis, AtUnixMillis: v.atUnixMillis,
		Stray: v.isVacant && a.isPresent(v),
	}
	if v.isHolder && !v.yielded && !v.ready && a.linkUp[v.link] {
		report.Announced = a.clientsHaveFollowed(now, v, plan)
	}
	if v.isStandby && !v.armed {
		at := v.watchingSince.Add(unheardAfter)
		report.HolderUnheard = !now.Before(at)
		if !report.HolderUnheard {
			plan.lookAgainAt(at)
		}
	}
	if at := v.rivalAt.Add(rivalFor); v.rivalPersists() && now.Before(at) {
		report.Rival = v.rival
		plan.lookAgainAt(at)
	}
	if v.isDraining {
		plan.Count = append(plan.Count, v.addresses...)
		report.Drained = !slices.ContainsFunc(v.addresses, func(ip netip.Addr) bool {
			connected, counted := a.connected[ip]
			return connected || !counted
		})
	}
	plan.addReport(v, report)
}

// clientsHaveFollowed reports whether the last announcement that clients heard was this node's. Only then may a drain
// evict the old holder's pods.
func (a *Agent) clientsHaveFollowed(now time.Time, v *vip, plan *Plan) bool {
	// Without a cap, an announcement that is due goes out before the report does.
	isUncapped := a.options.ARPRate == 0
	oldHolderStillServes := len(v.next) > 0
	if !oldHolderStillServes {
		return v.announced > 0 || isUncapped
	}
	// The old holder announces until its own watch tells it of the move. Hearing it sets the count back to zero.
	if knownToAll := v.since.Add(epochWait); now.Before(knownToAll) {
		plan.lookAgainAt(knownToAll)
		return false
	}
	return v.announced > 0 || isUncapped && !now.Before(v.announceAt)
}

// observeKubeVip adds a VIP that kube-vip announces to a plan, and reports whether it has a packet to send now.
func (a *Agent) observeKubeVip(now time.Time, v *vip, plan *Plan) (sends bool) {
	present := a.isPresent(v)
	if at := v.termBegan.Add(kubeVipSettles); present != v.isNamed && now.Before(at) {
		plan.lookAgainAt(at)
	} else {
		plan.addReport(v, record.VIPReport{Stray: present && !v.isNamed, Missing: !present && v.isNamed})
	}
	v.resumes = v.resumes && present
	return v.resumes
}

func (p *Plan) addReport(v *vip, report record.VIPReport) {
	if report != (record.VIPReport{}) && len(p.Reports) < record.MaxVIPReports {
		report.Term = v.term
		p.Reports[v.name] = report
	}
}
