package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	warmUp = 30 * time.Second
	// longestSettling outlasts the back-off of a node that has failed several pickups.
	longestSettling = 20 * time.Minute
	rest            = 30 * time.Second
	// A change may cost a handover's two writes and their undoing, and then the same towards the next best node.
	writesPerChange = 6
	// A kube-vip that stays hung is tried again each time that its bench runs out, which is thrice in the longest fault.
	writesForRetries = 3 * 3
)

// outcome is one play of a schedule.
type outcome struct {
	*world
	// struck says, for each fault and VIP, whether the VIP was on the fault's node while the fault began.
	struck map[[2]int]bool
}

func newWorld(s schedule, withProduct bool) *world {
	w := &world{setup: s.setup, rand: rand.New(rand.NewPCG(s.seed, 1))}
	w.api = &api{world: w, leases: map[snapshot.Key]*coordinationv1.Lease{}, objects: map[string]client.Object{}, leaderRenewed: -time.Hour}
	for i, skew := range s.skews {
		n := &node{world: w, index: i, name: fmt.Sprint("n", i+1), clock: nodeClock{w, skew}}
		w.nodes = append(w.nodes, n)
		n.changed()
		w.after(between(w.rand, 0, heartbeatPeriod), n.kubelet)
		if withProduct && i < 2 {
			w.replicas = append(w.replicas, &replica{world: w, node: n, brokenWatches: map[string]int{}})
		}
	}
	for range w.nodes {
		w.runFor(between(w.rand, 0, w.timings.RetryPeriod))
		w.addVIP(time.Second)
	}
	w.runFor(warmUp / 2)
	for _, r := range w.replicas {
		r.follow()
	}
	w.runFor(warmUp - w.now)
	w.changes = 0
	for _, v := range w.vips {
		v.onNoNode = 0
	}
	return w
}

// play starts with each VIP on its preferred node, with the product or without.
func play(s schedule, withProduct bool) outcome {
	o := outcome{world: newWorld(s, withProduct), struck: map[[2]int]bool{}}
	var lastHealed time.Duration
	for i, f := range s.faults {
		n := o.nodes[f.node]
		o.after(f.at, func() {
			o.logf("FAULT %v", f)
			n.everFaulty = n.everFaulty || f.kind.onNode
			for j, v := range o.vips {
				o.struck[[2]int{i, j}] = f.kind.onNode && v.restsOn(n)
			}
			f.kind.apply(n, f, 1)
		})
		o.after(f.at+f.lasts, func() {
			o.logf("HEALED %v", f)
			f.kind.apply(n, f, -1)
		})
		lastHealed = max(lastHealed, f.at+f.lasts)
	}
	o.runFor(lastHealed + time.Minute)
	if withProduct {
		o.settle()
	}
	for _, v := range o.vips {
		v.account()
	}
	for _, stop := range o.api.coroutines {
		stop()
	}
	return o
}

// restsOn reports whether a node has the address or the Lease.
func (v *vip) restsOn(n *node) bool {
	lease := v.api.leases[v.lease()]
	return slices.Contains(v.holders, n.name) || lease != nil && *lease.Spec.HolderIdentity == n.name
}

// settle checks the invariants about where things end.
func (w *world) settle() {
	for end := w.now + longestSettling; ; {
		// The operator does as the Events say. A kube-vip that never competes again leaves no other cure.
		for _, n := range w.nodes {
			if w.neverCompetesAgain && slices.ContainsFunc(w.vips, func(v *vip) bool { return v.electors[n.index].usedUp }) {
				w.logf("the operator restarts kube-vip on %s", n.name)
				w.cures++
				n.everFaulty = true
				n.restartKubeVip(-1, true)
				w.runFor(rest)
			}
		}
		requests, placed := w.api.requests, w.misplaced() == ""
		w.runFor(rest)
		if placed && w.misplaced() == "" && w.api.requests == requests {
			break
		}
		if w.now > end {
			if where := w.misplaced(); where != "" {
				w.violate("misplaced", "%s", where)
			} else {
				w.violate("restless", "%d requests at rest", w.api.requests-requests)
			}
			break
		}
	}
	for _, v := range w.vips {
		if v.holderWrites > writesPerChange*w.changes+writesForRetries {
			w.violate("unbounded moves", "%s: %d writes for %d changes", v.name, v.holderWrites, w.changes)
		}
	}
}

// misplaced judges by the schedule alone, without asking placement.
func (w *world) misplaced() string {
	load := make([]int, len(w.nodes))
	for _, v := range w.vips {
		if len(v.holders) != 1 || !w.spread && v.holders[0] != v.priority[0] {
			return fmt.Sprintf("%s is on %v, with the priority %v", v.name, v.holders, v.priority)
		}
		load[w.nodeNamed(v.holders[0]).index]++
	}
	if w.spread && slices.Max(load)-slices.Min(load) > 1 {
		return fmt.Sprint("the spread is ", load)
	}
	return ""
}

// checkWrite sees each write of a balancer that lands.
func (w *world) checkWrite(before, after *coordinationv1.Lease) {
	i := slices.IndexFunc(w.vips, func(v *vip) bool { return v.lease().Name == after.Name })
	for name := range record.ReadState(after).Silent {
		w.nodeNamed(name).knownDead = w.nodeNamed(name).dead > 0
	}
	if i < 0 || before.Spec.RenewTime.Equal(after.Spec.RenewTime) {
		w.logf("the balancer notes on %s: %v", after.Name, after.Annotations)
		return
	}
	move := record.Read(after).Move
	w.vips[i].holderWrites++
	w.logf("the balancer writes %q to %s: %s from %s (%s), careful: %v", ptr.Deref(after.Spec.HolderIdentity, ""), after.Name, move.Kind, move.From, move.Reason, move.Careful)
	if move.Kind == record.Handover && w.nodeNamed(move.To).knownDead {
		w.violate("return to a dead node", "%s was handed to %s", after.Name, move.To)
	}
	if (move.Kind == record.Failover || move.Kind == record.EarlyFailover) && !w.nodeNamed(move.From).everFaulty {
		w.violate("needless failover", "%s was taken from %s, which had no fault (%s)", after.Name, move.From, move.Reason)
	}
}

// allowance is the bound of docs/failure-modes.md on how much longer a VIP may be on no node than under kube-vip alone.
func allowance(s schedule, ours, alone outcome, vip int) time.Duration {
	window := s.timings.PickupWindow()
	total := time.Duration(ours.cures) * 3 * window
	for i := range s.faults {
		total += 3 * window
		// The fault found the VIP where we had put it, and kube-vip alone happened to have it elsewhere.
		if ours.struck[[2]int{i, vip}] && !alone.struck[[2]int{i, vip}] {
			total += s.timings.Duration
		}
	}
	return total
}

// judge plays a schedule both ways, and returns the two plays with any violation noted in the first.
func judge(s schedule) (ours, alone outcome) {
	ours, alone = play(s, true), play(s, false)
	for i, v := range ours.vips {
		// Time with every live kube-vip waiting for a restart is the exception that the docs state.
		if excess, most := v.onNoNode-v.allUsedUp-alone.vips[i].onNoNode, allowance(s, ours, alone, i); excess > most {
			ours.violate("worse than alone", "%s was on no node for %v longer, and the bound is %v", v.name, excess.Round(time.Millisecond), most)
		}
	}
	return ours, alone
}
