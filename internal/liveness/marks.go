package liveness

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// This file marks nodes as silent, for one namespace or for all, and takes the marks off again.

const (
	// heartbeatGap outlasts the 10 s between a kubelet's heartbeats.
	heartbeatGap = 12 * time.Second
	// A node without a heartbeat Lease can give no sign of life, so its silence ends once it would be NotReady.
	silenceWithoutHeartbeat = time.Minute
)

// mark is how a node differs in one namespace from what the State says of it.
type mark struct {
	presence snapshot.Presence
	// heartbeat is the node's last one before the silence, which began at since.
	heartbeat metav1.MicroTime
	since     time.Time
}

// cause is why a node is taken for silent.
type cause string

const (
	offNetwork   cause = "it missed a renewal and is off the network"
	frozen       cause = "its agent has stopped reporting, and its kubelet accepts connections and says nothing"
	leaseExpired cause = "a Lease expired under it"
	takenOver    cause = "a standby has taken a VIP over from it"
	cutOff       cause = "its agent and its kubelet have both stopped reporting"
	noAnswer     cause = "it did not answer before a failover"
)

// endsService reports whether the node's VIPs must leave it at once.
func (c cause) endsService() bool { return c == offNetwork || c == frozen }

// finding is a cause to take a node for silent.
type finding struct {
	why cause
	// namespace is that of the Lease that led to it, if any.
	namespace string
	// since is when we began to look. A later renewal overrules it.
	since time.Time
}

// bearsOnAll reports whether no tenant can have brought a finding about on a healthy node.
func (f finding) bearsOnAll(n *node) bool {
	return f.namespace == "" || f.why == takenOver || f.why != leaseExpired && n.hasAnswered.Load()
}

// heartbeatGap allows for a kubelet that is set to beat less often.
func (n *node) heartbeatGap() time.Duration {
	return max(heartbeatGap, time.Duration(n.heartbeatSeconds.Load())*time.Second/4+2*time.Second)
}

// setMark needs the lock. nil takes the mark off.
func (t *Tracker) setMark(namespace, name string, n *node, m *mark) {
	known, marked := n.marks[namespace]
	switch {
	case m == nil && marked:
		delete(n.marks, namespace)
		t.Snapshot.SetPresence(namespace, name, nil)
	case m != nil && t.nodes[name] == n:
		n.marks[namespace] = *m
		if !marked || known.presence != m.presence {
			t.Snapshot.SetPresence(namespace, name, &m.presence)
		}
	}
}

// DropMarks is for a balancer that ceases to lead, and so to watch for the signs that end them.
func (t *Tracker) DropMarks() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, n := range t.nodes {
		t.dropMarks(name, n)
	}
}

func (t *Tracker) dropMarks(name string, n *node) {
	for namespace := range n.marks {
		t.setMark(namespace, name, n, nil)
	}
}

// markSilent keeps a node from Leases until its next sign of life.
func (t *Tracker) markSilent(ctx context.Context, name string, f finding) error {
	topology, presence := t.Snapshot.Topology(), snapshot.Silent
	if f.why.endsService() {
		presence = snapshot.Unreachable
	}
	if node, _ := topology.Nodes.Get(name); !node.Ready || t.Snapshot.Presence(f.namespace, name) >= presence {
		return nil
	}
	// A failover must not wait for the heartbeat. Without it, the mark lasts until that can be read.
	heartbeat, err := t.readHeartbeat(ctx, name)
	if err != nil && f.why != noAnswer {
		return err
	}
	t.with(name, func(n *node) {
		switch {
		case !t.Leading():
			return
		case f.bearsOnAll(n):
			t.markForAll(name, n, f, heartbeat)
		case n.renewals[f.namespace].After(f.since):
			return
		default:
			if f.why == leaseExpired && t.isFresh(heartbeat) {
				n.hung[f.namespace] = topology.Fleet.On(name).Incarnation
			}
			t.setMark(f.namespace, name, n, &mark{presence, heartbeat, t.Clock.Now()})
		}
		log.FromContext(ctx).Info("Node is silent, and is passed over", "node", name, "cause", f.why)
	})
	t.WakeNode(name)
	return nil
}

func (t *Tracker) markForAll(name string, n *node, f finding, heartbeat metav1.MicroTime) {
	for namespace, at := range n.renewals {
		if at.After(f.since) {
			t.setMark(namespace, name, n, &mark{presence: snapshot.Heard})
		}
	}
	unreachable := f.why.endsService() || t.Snapshot.Topology().State.Silent[name].Unreachable
	t.SetSilence(name, &record.Silence{Unreachable: unreachable, Heartbeat: heartbeat})
	for namespace, m := range n.marks {
		if !n.renewals[namespace].After(f.since) && (unreachable || m.presence != snapshot.Unreachable) {
			t.setMark(namespace, name, n, nil)
		}
	}
}

// listenForLife takes the marks off a node whose kubelet has spoken since. One that does not is silent for all.
func (i *inspection) listenForLife(ctx context.Context) (err error) {
	topology := i.Snapshot.Topology()
	silence, silent := topology.State.Silent[i.name]
	i.node.silentAt = cmp.Or(i.node.silentAt, i.now)
	if !silent {
		i.node.silentAt = time.Time{}
		if !i.marked {
			return nil
		}
	}
	// A node that is not Ready needs no mark, and turning Ready again is a sign of life.
	var heartbeat metav1.MicroTime
	known, _ := topology.Nodes.Get(i.name)
	i.lookAgainIn(silencePoll)
	if known.Ready {
		heartbeat, err = i.readHeartbeat(ctx, i.name)
		if err != nil {
			return err
		}
	}
	hasEnded := func(last metav1.MicroTime, since time.Time) bool {
		return !known.Ready || !heartbeat.Equal(&last) || heartbeat.IsZero() && i.now.Sub(since) > silenceWithoutHeartbeat
	}
	i.with(i.name, func(n *node) {
		if silent && hasEnded(silence.Heartbeat, n.silentAt) {
			log.FromContext(ctx).Info("Node is no longer taken for silent", "node", i.name, "ready", known.Ready)
			n.silentAt = time.Time{}
			i.SetSilence(i.name, nil)
		}
		_, silent = i.Snapshot.Topology().State.Silent[i.name]
		for namespace, m := range n.marks {
			switch {
			case m.presence == snapshot.Heard && silent, m.since.After(i.now):
			case m.presence == snapshot.Heard, hasEnded(m.heartbeat, m.since):
				i.setMark(namespace, i.name, n, nil)
			case !silent && !heartbeat.IsZero() && i.now.Sub(later(m.since, i.troubleAt)) > n.heartbeatGap():
				i.SetSilence(i.name, &record.Silence{Heartbeat: heartbeat})
			}
		}
	})
	return nil
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
