package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// balancerPatience is long enough for a balancer to restart, and for one that runs to begin a move.
const balancerPatience = 20 * time.Second

// departure is a VIP on its way off the drained nodes.
type departure struct {
	// lastOnNode is when we last saw a drained node renew the Lease.
	lastOnNode time.Time
	told       string
}

// evacuation is the wait for the balancer.
type evacuation struct {
	*Run
	departures map[snapshot.Key]*departure
	// lastProgress is when a move was last under way, or the wait began.
	lastProgress time.Time
	waits        []string
}

// moveVIPs returns once every VIP that can leave the nodes has been announced from its new one.
func (r *Run) moveVIPs(ctx context.Context) error {
	if r.AllowStranded && r.live.BalancerProblem() != "" {
		return nil
	}
	e := &evacuation{Run: r, departures: map[snapshot.Key]*departure{}, lastProgress: time.Now()}
	err := inspect.Poll(ctx, e.look)
	if err != nil && ctx.Err() != nil {
		return r.stopped(ctx, e.waits)
	}
	return err
}

func (e *evacuation) look() (done bool, err error) {
	e.waits = nil
	for _, name := range e.nodes {
		if node, exists := e.live.Topology().Nodes.Get(name); exists && !node.Evacuating {
			e.waits = append(e.waits, "the evacuation mark to show on node "+name)
		}
	}
	if len(e.waits) > 0 {
		return false, nil
	}
	var stranded []string
	now := time.Now()
	for _, view := range e.live.Views() {
		if view.Group == nil || view.Lease == nil || view.Topology.Fleet.ElectionOff() || !e.involves(view) && e.departures[view.Key] == nil {
			continue
		}
		if isStranded(view) {
			if e.drains(inspect.Holder(view, now)) && !e.AllowStranded {
				stranded = append(stranded, nameOf(view))
			}
			continue
		}
		e.follow(view, now)
	}
	slices.Sort(e.waits)
	switch problem := e.live.BalancerProblem(); {
	case len(stranded) > 0:
		return false, report.Refuse("%s", strandedObstacle(stranded))
	case len(e.waits) == 0 || now.Sub(e.lastProgress) < balancerPatience:
		return len(e.waits) == 0, nil
	case problem != "":
		return false, report.Refuse("%s, so the VIPs are not moving", problem)
	}
	return false, &report.Refusal{Reasons: append([]string{fmt.Sprintf("no balancer has made a move for %s; check that one is running. Still waiting for:", balancerPatience)}, e.waits...)}
}

// follow notes what, if anything, a VIP has yet to do.
func (e *evacuation) follow(view snapshot.View, now time.Time) {
	if e.departures[view.Key] == nil {
		e.departures[view.Key] = &departure{}
	}
	d, lease, name := e.departures[view.Key], view.Lease, nameOf(view)
	holder, wait := inspect.Holder(view, now), ""
	switch {
	case lease.Phase == snapshot.Placeholder || lease.Phase == snapshot.Assigned:
		wait = fmt.Sprintf("is moving to %s", lease.Record.Move.To)
		if now.Sub(lease.Since) < balancerPatience {
			e.lastProgress = now
		}
	case e.drains(holder) && whyItStays(view, holder) != "":
		return
	case e.drains(holder):
		d.lastOnNode = lease.Since
		e.waits = append(e.waits, fmt.Sprintf("the VIP of %s, which is still on %s", name, holder))
		return
	case holder == "" && d.told == "" && d.lastOnNode.IsZero():
		return // it was on no node before we came
	case holder == "":
		wait = "is on no node"
	case now.Before(announcedAt(view, holder, d.lastOnNode, now)):
		wait, e.lastProgress = fmt.Sprintf("is on %s, which has yet to announce it", holder), now
	case d.told != "":
		e.tell(d, name, fmt.Sprintf("has been announced by %s", holder))
	}
	if wait != "" {
		e.tell(d, name, wait)
		e.waits = append(e.waits, fmt.Sprintf("the VIP of %s, which %s", name, wait))
	}
}

func (e *evacuation) tell(d *departure, name, news string) {
	if d.told != news {
		d.told = news
		e.say("The VIP of %s %s.", name, news)
	}
}

// announcedAt is one ARP tick after the new holder has the address to itself. Until the old one lets go, its own
// announcements can draw clients back.
func announcedAt(view snapshot.View, holder string, lastOnNode, now time.Time) time.Time {
	lease, tick := view.Lease, view.Topology.Fleet.On(holder).ARPTick()
	move := lease.Record.Move
	linger := view.Topology.Timings(move.From, lease.Seen).Linger()
	if lastOnNode.IsZero() {
		// It left before we looked, so all we have is the balancer's clock.
		lastOnNode = slices.MinFunc([]time.Time{move.Started.Time, lease.HeldSince}, time.Time.Compare)
		if !lease.Succeeded && now.Sub(lastOnNode) > 2*(linger+tick) {
			return time.Time{}
		}
	}
	if move.Kind != record.Handover {
		return lease.HeldSince.Add(tick)
	}
	return slices.MaxFunc([]time.Time{lease.HeldSince, lastOnNode.Add(linger)}, time.Time.Compare).Add(tick)
}
