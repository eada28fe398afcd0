package simulation

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	informers "github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
	"github.com/kube-vip-balancer/kube-vip-balancer/webhook"
)

const gateTimeout = time.Second

// replica is one of the product's two pods.
type replica struct {
	*world
	node                                    *node
	balancerDown, webhookDown, slowWebhooks int
	cacheLag                                time.Duration
	brokenWatches                           [kinds]int

	process *process
	gate    *gate
}

// gate is a webhook's process. Few plays have a claim for it to judge, so it takes in its watches' events only then,
// each with its clock set to when that arrived.
type gate struct {
	*feed
	judge   *webhook.Gate
	cache   informers.Feed
	arrived []arrival
	time    time.Time
}

type arrival struct {
	change
	at time.Duration
}

func (g *gate) Now() time.Time                  { return g.time }
func (g *gate) Since(t time.Time) time.Duration { return g.time.Sub(t) }

func (r *replica) startGate() {
	g := &gate{}
	g.feed = r.openFeed(func(c change) { g.arrived = append(g.arrived, arrival{c, r.now}) })
	r.gate = g
}

func (g *gate) denial(claim webhook.Claim) string {
	if g.judge == nil {
		cluster := snapshot.New(g, productNamespace, nil)
		g.cache, g.judge = informers.New(cluster), webhook.NewGate(g, cluster, func() bool { return true })
	}
	for _, next := range g.arrived {
		g.time = g.node.clock.Now().Add(next.at - g.now)
		next.applyTo(g.cache)
	}
	g.arrived, g.time = g.arrived[:0], g.node.clock.Now()
	denial, _ := g.judge.Judge(claim)
	return denial
}

// follow starts and ends the pod's two processes as the faults on it say.
func (r *replica) follow() {
	if wanted := r.node.dead+r.webhookDown == 0; wanted && r.gate == nil {
		r.startGate()
	} else if !wanted && r.gate != nil {
		r.gate.close()
		r.gate = nil
	}
	if wanted := r.node.dead+r.balancerDown == 0; wanted && r.process == nil {
		r.startBalancer()
	} else if !wanted && r.process != nil {
		r.process.close()
		r.process = nil
	}
}

// admit is the API server's call to one of the gates, which it ignores on failure.
func (w *world) admit(old, claim *coordinationv1.Lease) (admitted bool, delay time.Duration) {
	if len(w.replicas) == 0 {
		return true, w.latency()
	}
	r := w.replicas[w.rand.IntN(len(w.replicas))]
	if r.gate == nil || r.node.cutOff > 0 {
		return true, gateTimeout
	}
	denial := r.gate.denial(webhook.Claim{Old: old, New: claim})
	delay = w.latency()
	if r.slowWebhooks > 0 {
		delay = min(between(w.rand, gateTimeout/2, 2*gateTimeout), gateTimeout)
	}
	if denial != "" && delay < gateTimeout {
		w.logf("the gate denies %s to %s: %s", claim.Name, *claim.Spec.HolderIdentity, denial)
		return false, delay
	}
	return true, delay
}

// process is one run of a balancer.
type process struct {
	*feed
	balancer *balancer.Balancer
	leading  bool
	// pause suspends the reconcile that is running.
	pause func(time.Duration)
}

func (r *replica) startBalancer() {
	p := &process{feed: &feed{replica: r}}
	r.process = p
	leases := p.newWorker(func(ctx context.Context, key string) (time.Time, error) {
		name, _ := cache.ParseObjectName(key)
		return p.balancer.ReconcileLease(ctx, name.AsNamespacedName())
	})
	nodes := p.newWorker(func(ctx context.Context, node string) (time.Time, error) {
		return p.balancer.ReconcileNode(ctx, node)
	})
	assignments := p.newWorker(func(ctx context.Context, name string) (time.Time, error) {
		return p.balancer.ReconcileAssignment(ctx, name)
	})
	p.balancer = balancer.New(balancer.Dependencies{
		Clock: r.node.clock, API: p, Prober: p.probe, Events: &events.FakeRecorder{},
		WakeLease: func(key snapshot.Key) { leases.add(key.String()) },
		WakeNode:  nodes.add, WakeAssignment: assignments.add,
	}, balancer.Options{Namespace: productNamespace, EarlyFailover: r.earlyFailover, LeaderElect: true})
	cache := informers.New(p.balancer.Snapshot)
	p.feed = r.openFeed(func(c change) { c.applyTo(cache) })
	p.balancer.Start()
	p.elect(r.now)
}

// elect models the balancers' own election, whose requests are also how they notice an API outage.
func (p *process) elect(lastContact time.Duration) {
	const retry, deadline, duration = 750 * time.Millisecond, 2750 * time.Millisecond, 3 * time.Second
	if p.closed {
		return
	}
	link := p.api.linkFrom(p.node)
	if link == refused || link == hangs && p.now-lastContact > retry+time.Second {
		p.balancer.Liveness.NoteAPITrouble()
	}
	leads := p.leading && p.now-lastContact < deadline
	if link == up {
		lastContact = p.now
		leads = p.api.leader == p || p.now-p.api.leaderRenewed > duration
		if leads {
			p.api.leader, p.api.leaderRenewed = p, p.now
		}
	}
	if leads != p.leading {
		p.logf("the balancer on %s leads: %v", p.node.name, leads)
		p.leading = leads
		if leads {
			p.balancer.Lead()
		} else {
			p.balancer.StandBy()
		}
	}
	p.after(between(p.rand, retry, retry+retry/2), func() { p.elect(lastContact) })
}

// worker is a work queue with one coroutine, so that a reconcile can wait on the fake clock.
type worker struct {
	*process
	// pending is sorted, since the product wakes keys in the order of its maps.
	pending []string
	due     map[string]time.Duration
	busy    bool
	resume  func() (time.Duration, bool)
}

func (p *process) newWorker(reconcile func(context.Context, string) (time.Time, error)) *worker {
	w := &worker{process: p, due: map[string]time.Duration{}}
	ctx := log.IntoContext(context.Background(), logr.Discard())
	resume, stop := iter.Pull(func(yield func(time.Duration) bool) {
		var pause func(time.Duration)
		pause = func(wait time.Duration) {
			if !yield(wait) {
				p.closed = true
			}
			p.pause = pause
		}
		for !p.closed {
			if len(w.pending) == 0 {
				pause(never)
				continue
			}
			key := w.pending[0]
			w.pending = slices.Delete(w.pending, 0, 1)
			p.pause = pause
			switch at, err := reconcile(ctx, key); {
			case err != nil:
				w.addAfter(key, between(p.rand, 50*time.Millisecond, 2*time.Second))
			case !at.IsZero():
				w.addAfter(key, max(at.Sub(p.node.clock.Now()), time.Millisecond))
			}
		}
	})
	w.resume, p.api.coroutines = resume, append(p.api.coroutines, stop)
	return w
}

func (w *worker) add(key string) {
	if i, known := slices.BinarySearch(w.pending, key); !known {
		w.pending = slices.Insert(w.pending, i, key)
	}
	if !w.busy {
		w.busy = true
		w.after(0, w.run)
	}
}

func (w *worker) addAfter(key string, wait time.Duration) {
	at := w.now + wait
	if due, waiting := w.due[key]; waiting && due <= at {
		return
	}
	w.due[key] = at
	w.after(wait, func() {
		if w.due[key] == at {
			delete(w.due, key)
			w.add(key)
		}
	})
}

func (w *worker) run() {
	if wait, alive := w.resume(); alive && wait != never {
		w.after(wait, w.run)
	} else {
		w.busy = !alive
	}
}

var errUnreachable = errors.New("the API server cannot be reached")

var errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("by an admission policy"))

func (p *process) count(key snapshot.Key) {
	if key != heartbeatKey {
		p.api.requests++
	}
}

func (p *process) reach(timeout time.Duration) error {
	giveUp := p.now + timeout
	for p.pause(p.latency()); !p.closed && p.api.linkFrom(p.node) == hangs && p.now < giveUp; {
		p.pause(hangPoll)
	}
	if p.closed || p.api.linkFrom(p.node) != up {
		return errUnreachable
	}
	return nil
}

func (p *process) GetLease(_ context.Context, key snapshot.Key) (*coordinationv1.Lease, error) {
	p.count(key)
	if err := p.reach(time.Second); err != nil {
		return nil, err
	}
	if lease := p.api.leases[key]; lease != nil {
		return lease, nil
	}
	return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), key.Name)
}

func (p *process) CreateLease(ctx context.Context, lease *coordinationv1.Lease) error {
	return p.PatchLease(ctx, lease, lease)
}

func (p *process) PatchLease(_ context.Context, before, after *coordinationv1.Lease) error {
	key := client.ObjectKeyFromObject(after)
	p.count(key)
	if err := p.reach(5 * time.Second); err != nil {
		return err
	}
	if p.api.refusesLeases > 0 {
		return errForbidden
	}
	if err := p.api.writeLease(after); err != nil || key == heartbeatKey {
		return err
	}
	p.checkWrite(before, after)
	if p.api.onWrite != nil {
		p.api.onWrite(p.replica)
	}
	return nil
}

// AnnotateService only counts the request: the model's kube-vip neither writes vipHost nor sleeps.
func (p *process) AnnotateService(context.Context, *corev1.Service, string, string) error {
	p.api.requests++
	return p.reach(5 * time.Second)
}

func (p *process) probe(_ context.Context, timeout time.Duration, addresses ...string) []bool {
	answers := make([]bool, len(addresses))
	for i, address := range addresses {
		if address != "" {
			n := p.nodeAt(address)
			answers[i] = n == p.node || n.dead+n.paused+p.node.paused == 0
		}
	}
	if slices.Contains(answers, false) {
		p.pause(timeout)
	}
	return answers
}

func (p *process) WritePolicyStatus(context.Context, *v1alpha1.VIPPolicy) error { return nil }

func (p *process) WithdrawPod(context.Context, snapshot.Key, string) (bool, error) { return false, nil }

func (p *process) MayServeServices(context.Context, string) (bool, error) { return false, nil }

func (p *process) WriteAssignment(_ context.Context, before, after *v1alpha1.VIPAssignment) error {
	p.api.requests++
	if err := p.reach(5 * time.Second); err != nil {
		return err
	}
	if p.api.refusesAssignments > 0 {
		return errForbidden
	}
	if err := p.api.writeAssignment(before, after); err != nil {
		return err
	}
	if p.api.onWrite != nil && before != nil && before.Spec.Holder != after.Spec.Holder &&
		after.Spec.AnnouncedBy == v1alpha1.Agent {
		p.api.onWrite(p.replica)
	}
	return nil
}
