package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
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
	// A kube-vip that stays hung is tried again after each back-off, which is thrice in the longest fault.
	writesForRetries = 3 * 3
)

func newWorld(s schedule, withProduct bool) *world {
	w := &world{setup: s.setup, rand: rand.New(rand.NewPCG(s.seed, 1))}
	w.api = &api{
		world: w, leaderRenewed: -time.Hour,
		leases: map[snapshot.Key]*coordinationv1.Lease{}, objects: map[string]client.Object{},
	}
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
	if withProduct {
		w.watchBalancers()
	}
	for _, v := range w.vips {
		v.gaps, v.overlaps = timeline{}, timeline{}
	}
	return w
}

// play starts with each VIP on its preferred node, with the product or without.
func play(s schedule, withProduct bool) *world {
	w := newWorld(s, withProduct)
	var lastHealed time.Duration
	for _, f := range s.faults {
		n := w.nodes[f.node]
		w.after(f.at, func() {
			w.logf("FAULT %v", f)
			n.everFaulty = n.everFaulty || f.kind.scope == hitsNode || f.kind.scope == hitsLink
			f.kind.apply(n, f, 1)
			for _, v := range w.vips {
				if f.kind.scope.cutsAPI() {
					v.onOutage(w.api.linkFrom(n))
				}
			}
		})
		w.after(f.at+f.lasts, func() {
			w.logf("HEALED %v", f)
			f.kind.apply(n, f, -1)
			for _, v := range w.vips {
				if f.kind.scope != sparesKubeVip {
					v.onRecovery(f.kind.scope.cutsAPI())
				}
			}
		})
		lastHealed = max(lastHealed, f.at+f.lasts)
	}
	w.runFor(lastHealed + time.Minute)
	if withProduct {
		w.settle()
	}
	for _, v := range w.vips {
		v.account()
	}
	for _, stop := range w.api.coroutines {
		stop()
	}
	return w
}

// settle checks the invariants about where things end.
func (w *world) settle() {
	for end := w.now + longestSettling; ; {
		// The operator does as the Events say. A kube-vip that never competes again leaves no other cure.
		for _, n := range w.nodes {
			if slices.ContainsFunc(w.vips, func(v *vip) bool { return v.electors[n.index].usedUp }) {
				w.logf("the operator restarts kube-vip on %s", n.name)
				n.everFaulty = true
				n.stopKubeVip(1)
				w.runFor(time.Second)
				n.stopKubeVip(-1)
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
		a := w.api.assignment(v.address())
		if a.Spec.Holder != v.holders[0] || !meta.IsStatusConditionTrue(a.Status.Conditions, "Ready") {
			return fmt.Sprintf("%s is on %v, and its assignment says %+v %+v", v.name, v.holders, a.Spec, a.Status)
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
	holder, move := ptr.Deref(after.Spec.HolderIdentity, ""), record.Read(after).Move
	w.vips[i].holderWrites++
	w.logf("the balancer writes %q to %s: %s from %s (%s), careful: %v",
		holder, after.Name, move.Kind, move.From, move.Reason, move.Careful)
	w.vips[i].onMove(holder, move)
	w.vips[i].checkTarget(record.Read(after))
	if move.Kind == record.Handover && w.nodeNamed(move.To).knownDead {
		w.violate("return to a dead node", "%s was handed to %s", after.Name, move.To)
	}
	if (move.Kind == record.Failover || move.Kind == record.EarlyFailover) && !w.nodeNamed(move.From).everFaulty {
		w.violate("needless failover", "%s was taken from %s, which had no fault (%s)",
			after.Name, move.From, move.Reason)
	}
}
