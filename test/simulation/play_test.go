package simulation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	warmUp = 30 * time.Second
	// longestSettling outlasts the back-off of a node that has failed several pickups.
	longestSettling = 20 * time.Minute
	// recovery is how long the operator waits for the VIPs to find their places, and rest how long they must stay.
	recovery, rest = 30 * time.Second, 15 * time.Second
	// A change may cost a handover's two writes and their undoing, and then the same towards the next best node.
	writesPerChange = 6
	// A kube-vip that stays hung is tried again after each back-off, which is thrice in the longest fault.
	writesForRetries = 3 * 3
)

// newWorld has the same kubelets for every draw. All other random waits differ.
func newWorld(s schedule, withProduct bool, draw uint64) *world {
	w := &world{setup: s.setup, tracing: s.traced, rand: rand.New(rand.NewPCG(s.seed, 1))}
	w.api = &api{
		world: w, leaderRenewed: -time.Hour,
		leases: map[snapshot.Key]*coordinationv1.Lease{}, objects: map[objectKey]client.Object{},
		assignments: map[string]*v1alpha1.VIPAssignment{},
	}
	for i, skew := range s.skews[:s.nodeCount] {
		n := &node{world: w, index: i, name: fmt.Sprint("n", i+1), clock: nodeClock{w, skew}}
		n.ip, n.mac = netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}), fmt.Sprint("02:00:00:00:00:0", i+1)
		n.hasAgent = withProduct && s.agents != nowhere && (s.agents != missingOnOne || i != s.oddNode)
		n.cannotFence = s.agents == unfencedOnOne && i == s.oddNode
		w.nodes = append(w.nodes, n)
		n.changed()
		w.after(between(w.rand, 0, heartbeatPeriod), n.kubelet)
		if withProduct && i < 2 {
			w.replicas = append(w.replicas, &replica{world: w, node: n})
		}
	}
	if draw > 0 {
		w.rand = rand.New(rand.NewPCG(s.seed, 1+draw))
	}
	for len(w.vips) < len(w.nodes) && (!w.stock || len(w.vips) == 0) {
		w.runFor(between(w.rand, 0, w.timings.RetryPeriod))
		w.addVIP(time.Second)
	}
	w.runFor(warmUp / 2)
	for _, r := range w.replicas {
		r.follow()
	}
	for _, n := range w.nodes {
		n.followAgents()
	}
	w.runFor(max(warmUp-w.now, warmUp/2) + 2*max(w.timings.RetryPeriod-2*time.Second, 0))
	if w.stock {
		w.runFor(record.IdleHeartbeatPeriod) // without probes, the first move waits for its target to report
	}
	w.changes = 0
	if withProduct {
		w.watchBalancers()
	}
	for _, v := range w.vips {
		v.account()
		v.history = history{}
		v.account()
	}
	return w
}

// play starts with each VIP on its preferred node.
func play(s schedule) *world {
	w := newWorld(s, true, 0)
	w.playFaults(s)
	w.settle()
	return w.end()
}

// playAlone is the same schedule without the product. Its faults meet the kubelets' heartbeats at the same phase as
// in ours, or a node would turn NotReady 10 s sooner in one of the two.
func playAlone(s schedule, ours *world, draw uint64) *world {
	w := newWorld(s, false, draw)
	lead := (ours.faultsFrom - w.now) % heartbeatPeriod
	w.runFor((lead + heartbeatPeriod) % heartbeatPeriod)
	w.playFaults(s)
	w.runFor(2 * recovery)
	return w.end()
}

// playFaults returns when the last has healed.
func (w *world) playFaults(s schedule) {
	w.faultsFrom = w.now
	var lastHealed time.Duration
	for _, f := range s.faults {
		n := w.nodes[f.node]
		w.after(f.at, func() {
			w.logf("FAULT %v", f)
			n.everFaulty = n.everFaulty || f.kind.scope == hitsNode || f.kind.scope == hitsLink
			w.apply(f, 1)
			for _, v := range w.vips {
				if !n.onNetwork() && v.electors[n.index].hasAddress {
					v.onStop(n, false)
				}
				if f.kind.scope.cutsAPI() {
					v.onOutage(w.api.linkFrom(n))
				}
			}
		})
		w.after(f.at+f.lasts, func() {
			w.logf("HEALED %v", f)
			wasAway := !n.onNetwork()
			w.apply(f, -1)
			for _, v := range w.vips {
				if wasAway && v.isOnKubeVip(n.name) {
					v.allowOverlap("a holder comes back", v.holdOver())
				}
				if f.kind.scope != sparesKubeVip && f.kind.scope != hitsAgent {
					v.onRecovery(f.kind.scope.cutsAPI())
				}
			}
		})
		lastHealed = max(lastHealed, f.at+f.lasts)
	}
	w.runFor(lastHealed)
}

func (w *world) end() *world {
	for _, v := range w.vips {
		v.account()
	}
	for _, stop := range w.api.coroutines {
		stop()
	}
	return w
}

// apply begins a fault with by = 1 and ends it with by = -1, and lets all react that may have been waiting for that.
func (w *world) apply(f fault, by int) {
	changes := w.changes
	f.kind.apply(w.nodes[f.node], f, by)
	w.changes = max(w.changes, changes+1)
	for _, do := range w.waiting {
		w.after(between(w.rand, 0, hangPoll), do)
	}
	w.waiting = nil
	w.synced(func(a *agent) { a.run(a.listen) })
	for _, n := range w.nodes {
		n.followAgents()
	}
	for _, v := range w.vips {
		v.account()
		v.noteSpells(true)
	}
}

// settle checks the invariants about where things end.
func (w *world) settle() {
	for end := w.now + longestSettling; ; {
		w.awaitPlaces()
		// The operator does as the Events say. A kube-vip that never competes again leaves no other cure.
		for _, n := range w.nodes {
			if slices.ContainsFunc(w.vips, func(v *vip) bool { return v.needsRestart(n) }) {
				w.logf("the operator restarts kube-vip on %s", n.name)
				n.everFaulty = true
				n.stopKubeVip(1)
				w.runFor(time.Second)
				n.stopKubeVip(-1)
				w.runFor(recovery)
			}
		}
		for _, v := range w.vips {
			for _, e := range v.electors {
				if len(v.holders) > 1 && v.isBeyondReach(e.node) {
					w.logf("the operator takes %s off %s", v.name, e.node.name)
					e.leftBehind = false
					e.node.linksChanged()
					v.account()
				}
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

func (w *world) awaitPlaces() {
	const poll = 5 * time.Second
	for end := w.now + recovery; ; {
		w.runFor(poll)
		if w.now >= end || w.misplaced() == "" {
			return
		}
	}
}

// needsRestart includes a kube-vip that is taken to have stopped competing, if the balancer could not see otherwise.
func (v *vip) needsRestart(n *node) bool {
	backOff := record.Read(v.api.leases[v.leaseKey]).BackOffs[n.name]
	marked := backOff.Reason == placement.StoppedCompeting && backOff.Until.IsZero() &&
		backOff.Incarnation == fmt.Sprint("/", n.restarts)
	return v.electors[n.index].usedUp || marked && len(v.unattended) > 0
}

// misplaced judges by the schedule alone, without asking placement.
func (w *world) misplaced() string {
	load := make([]int, len(w.nodes))
	for _, v := range w.vips {
		if len(v.holders) != 1 || !w.spread && v.holders[0].name != v.priority[0] {
			return fmt.Sprintf("%s is on %v, with the priority %v", v.name, v.holders, v.priority)
		}
		holder, a := v.holders[0], cmp.Or(w.api.assignments[v.address], &v1alpha1.VIPAssignment{})
		byAgent := holder.hasAgent && w.agentsCanAnnounce()
		if a.Spec.Holder != holder.name || !meta.IsStatusConditionTrue(a.Status.Conditions, "Ready") ||
			byAgent != (a.Spec.AnnouncedBy == v1alpha1.Agent) || byAgent != holder.answered.has(v) {
			return fmt.Sprintf("%s is on %v, and its assignment says %+v %+v", v.name, holder, a.Spec, a.Status)
		}
		leaseFollows := !w.stock && !w.shared
		if leaseFollows && v.leaseHolder() != holder.name || !v.isOnKubeVip(v.leaseHolder()) || v.cached != holder {
			return fmt.Sprintf("%s is on %v, its Lease on %q and the client on %v", v.name, holder, v.leaseHolder(), v.cached)
		}
		load[holder.index]++
	}
	if w.spread && slices.Max(load)-slices.Min(load) > 1 {
		return fmt.Sprint("the spread is ", load)
	}
	return ""
}

// checkWrite sees each write of a balancer that lands.
func (w *world) checkWrite(before, after *coordinationv1.Lease) {
	i := slices.IndexFunc(w.vips, func(v *vip) bool { return v.leaseKey.Name == after.Name })
	for name, silence := range record.ReadState(after).Silent {
		// A new leader repeats the marks that it finds, which may be those of an earlier death.
		earlier, repeated := record.ReadState(before).Silent[name]
		n := w.nodeNamed(name)
		if !repeated || silence.Unreachable || !silence.Heartbeat.Equal(&earlier.Heartbeat) {
			n.knownDead = n.dead > 0
		}
	}
	if i >= 0 && w.stock {
		w.violate("global Lease", "the balancer wrote %s", after.Name)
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
