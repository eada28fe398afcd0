package liveness_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/liveness"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

const step = 10 * time.Millisecond

// world plays a Tracker on a clock of its own. Each node has an agent and a pod behind one VIP.
type world struct {
	*feed.Cluster
	tracker *liveness.Tracker
	nodes   []string
	start   time.Time
	state   record.State
	// away says whether a node is off the network, and frozen whether its programs stand still, so long after the start.
	away, frozen func(node string, at time.Duration) bool
	// hears is what the agent on n1 reports.
	hears []string
	// renewsIn are the namespaces in which Leases are renewed in n3's name, whatever becomes of that node.
	renewsIn []string
	// renewAt and lookAt are when each agent renews its Lease next, and when the Tracker looks at n3.
	renewAt     map[string]time.Time
	lookAt      time.Time
	withdrawnAt time.Duration
}

func nobody(string, time.Duration) bool { return false }

// newWorld has the agents renew their Leases so long after the start, and every 2 s from then on.
func newWorld(nodes int, phase time.Duration) *world {
	w := &world{Cluster: feed.NewCluster(), away: nobody, frozen: nobody, renewAt: map[string]time.Time{}}
	w.start = w.Clock.Now().Add(10 * time.Second)
	for i := range nodes {
		node := feed.Node(fmt.Sprint("n", i+1))
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: node.Name}}
		w.Apply(node)
		w.nodes, w.renewAt[node.Name] = append(w.nodes, node.Name), w.Clock.Now().Add(phase)
	}
	service, slice := feed.Service("a/web", "192.0.2.10", "kubeVipBalancePriority=*"), feed.Endpoints("a/web", w.nodes...)
	service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	for i, node := range w.nodes {
		slice.Endpoints[i].TargetRef = &corev1.ObjectReference{Name: "web-" + node}
	}
	w.Apply(service, slice)
	w.tracker = liveness.New(liveness.Dependencies{
		Clock: w.Clock, Snapshot: w.Snapshot, Leading: func() bool { return true },
		Prober:     w.prober(w.isAway),
		Handshaker: w.prober(w.isStill),
		GetLease:   w.getLease, SetSilence: w.setSilence, SetAgentLost: func(string, bool) {},
		WakeNode: func(string) { w.lookAt = w.Clock.Now() },
		Withdraw: func(context.Context, string, []snapshot.BackingPod) {
			w.withdrawnAt = cmp.Or(w.withdrawnAt, w.elapsed())
		},
	})
	w.runUntil(0)
	return w
}

func (w *world) elapsed() time.Duration { return w.Clock.Since(w.start) }

func (w *world) isAway(node string) bool { return w.elapsed() >= 0 && w.away(node, w.elapsed()) }

func (w *world) isStill(node string) bool {
	return w.isAway(node) || w.elapsed() >= 0 && w.frozen(node, w.elapsed())
}

// prober makes its attempts in the first half of its time, as the real one does.
func (w *world) prober(isSilent func(string) bool) liveness.Prober {
	return func(_ context.Context, timeout time.Duration, addresses ...string) []bool {
		answers := make([]bool, len(addresses))
		for passed := time.Duration(0); passed < timeout; passed += step {
			for i, address := range addresses {
				node, _, _ := strings.Cut(address, ":")
				answers[i] = answers[i] || passed <= timeout/2 && !isSilent(node)
			}
			if !slices.Contains(answers, false) {
				break
			}
			w.tick()
		}
		return answers
	}
}

func (w *world) getLease(_ context.Context, key snapshot.Key) (*coordinationv1.Lease, error) {
	if lease := w.Lease(key); lease != nil {
		return lease.Object, nil
	}
	// The kubelet's heartbeat never changes, which leaves the node silent for longest.
	return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: new(record.MicroTime(w.start))}}, nil
}

func (w *world) setSilence(node string, silence *record.Silence) {
	w.state.Silent = map[string]record.Silence{}
	if silence != nil {
		w.state.Silent[node] = *silence
	}
	w.Publish(w.state)
}

func (w *world) tick() {
	w.Clock.Step(step)
	for _, namespace := range w.renewsIn {
		w.tracker.NoteRenewal(namespace, "n3")
	}
	for _, node := range w.nodes {
		if w.Clock.Now().Before(w.renewAt[node]) || w.isStill(node) {
			continue
		}
		report := record.Report{}
		if node == "n1" {
			report.Hears = w.hears
		}
		w.renewAt[node] = w.Clock.Now().Add(record.HeartbeatPeriod)
		w.Apply(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: w.AgentKey(node).Namespace, Name: node,
				Annotations: map[string]string{record.ReportKey: report.Encode()},
			},
			Spec: coordinationv1.LeaseSpec{RenewTime: new(record.MicroTime(w.Clock.Now())), LeaseDurationSeconds: new(int32(6))},
		})
		if node == "n3" {
			w.tracker.NoteAgent(node)
		}
	}
}

func (w *world) runUntil(end time.Duration) {
	for w.elapsed() < end {
		w.tick()
		if !w.lookAt.IsZero() && !w.Clock.Now().Before(w.lookAt) {
			w.lookAt = time.Time{}
			again, _ := w.tracker.Reconcile(context.Background(), "n3")
			w.lookAt = cmp.Or(w.lookAt, again)
		}
	}
}

// takeOver has a standby report n3 silent since the start.
func (w *world) takeOver() {
	w.runUntil(750 * time.Millisecond)
	_ = w.tracker.NoteTakeover(context.Background(), "a", "n3", w.start)
}

func only(nodes ...string) func(string, time.Duration) bool {
	return func(node string, _ time.Duration) bool { return slices.Contains(nodes, node) }
}

// inEveryPhase plays a fault that begins at each moment between two renewals.
func inEveryPhase(play func(w *world, phase time.Duration)) {
	for phase := time.Duration(0); phase < record.HeartbeatPeriod; phase += 50 * time.Millisecond {
		play(newWorld(3, phase), phase)
	}
}

func TestADeadNodesPodsAreWithdrawnAfterTwoSeconds(t *testing.T) {
	for isHolder, latest := range map[bool]time.Duration{true: 2750 * time.Millisecond, false: 4700 * time.Millisecond} {
		inEveryPhase(func(w *world, phase time.Duration) {
			w.away = only("n3")
			if isHolder {
				w.takeOver()
			}
			w.runUntil(10 * time.Second)
			if w.withdrawnAt < 2*time.Second || w.withdrawnAt > latest {
				t.Errorf("holder %v, phase %s: withdrawn after %s", isHolder, phase, w.withdrawnAt)
			}
		})
	}
}

func TestNoPauseOfUnderTwoSecondsWithdrawsAPod(t *testing.T) {
	for _, pause := range []time.Duration{time.Second, 1700 * time.Millisecond} {
		for _, isHolder := range []bool{true, false} {
			inEveryPhase(func(w *world, phase time.Duration) {
				// It pauses again and again, so that no earlier pause may count towards a later one.
				w.away = func(node string, at time.Duration) bool { return node == "n3" && at%(5*time.Second) < pause }
				if isHolder {
					w.takeOver()
				}
				w.runUntil(30 * time.Second)
				if w.withdrawnAt != 0 {
					t.Errorf("pause %s, holder %v, phase %s: withdrawn after %s", pause, isHolder, phase, w.withdrawnAt)
				}
			})
		}
	}
}

func TestWhatHoldsAWithdrawalBack(t *testing.T) {
	for name, test := range map[string]struct {
		nodes     int
		arrange   func(*world)
		withdraws bool
	}{
		"half of the nodes are dead": {4, func(w *world) { w.away = only("n3", "n4") }, true},
		"more than half are":         {5, func(w *world) { w.away = only("n3", "n4", "n5") }, false},
		"we are cut off":             {3, func(w *world) { w.away = only("n1", "n2", "n3") }, false},
		"a peer hears the node":      {3, func(w *world) { w.away, w.hears = only("n3"), []string{"n3"} }, false},
		"it is only frozen":          {3, func(w *world) { w.frozen = only("n3") }, false},
		"its pod is the last": {3, func(w *world) {
			slice := feed.Endpoints("a/web", "n3")
			slice.Endpoints[0].TargetRef = &corev1.ObjectReference{Name: "web-n3"}
			w.Apply(slice)
			w.away = only("n3")
		}, false},
		"the only other pod is on a dead node too": {4, func(w *world) {
			slice := feed.Endpoints("a/web", "n3", "n4")
			slice.Endpoints[0].TargetRef = &corev1.ObjectReference{Name: "web-n3"}
			w.Apply(slice)
			w.away = only("n3", "n4")
		}, false},
	} {
		w := newWorld(test.nodes, 0)
		test.arrange(w)
		w.runUntil(12 * time.Second)
		if (w.withdrawnAt != 0) != test.withdraws {
			t.Errorf("%s: withdrawn after %s", name, w.withdrawnAt)
		}
	}
}

func TestAFrozenNodeIsUnreachableWithinFourSeconds(t *testing.T) {
	inEveryPhase(func(w *world, phase time.Duration) {
		w.frozen = only("n3")
		w.runUntil(2400 * time.Millisecond) // a look that has begun runs to its end
		if !w.state.Silent["n3"].Unreachable || w.elapsed() > 4*time.Second {
			t.Errorf("phase %s: %+v after %s", phase, w.state, w.elapsed())
		}
	})
}

func TestNoNodeIsFrozenIfEveryKubeletIsSlow(t *testing.T) {
	w := newWorld(3, 0)
	w.frozen = only("n1", "n2", "n3")
	w.runUntil(12 * time.Second)
	if len(w.state.Silent) > 0 {
		t.Errorf("got %+v", w.state)
	}
}

func TestRenewalsInOneNamespaceCountOnlyThere(t *testing.T) {
	for namespaces, counts := range map[string]bool{"a": true, "other": false, "other third": true} {
		dead, frozen := newWorld(3, 0), newWorld(3, 0)
		dead.away, frozen.frozen = only("n3"), only("n3")
		for _, w := range []*world{dead, frozen} {
			w.renewsIn = strings.Fields(namespaces)
			w.runUntil(12 * time.Second)
		}
		if isSpared := dead.withdrawnAt == 0; isSpared != counts {
			t.Errorf("%s: withdrawn after %s", namespaces, dead.withdrawnAt)
		}
		if presence := frozen.Presence("a", "n3"); (presence == snapshot.Heard) != counts {
			t.Errorf("%s: the frozen node's presence is %v", namespaces, presence)
		}
	}
}
