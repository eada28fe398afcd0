package balancer

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// evidenceLife is how long one probe or heartbeat reading serves for all the Leases that ask about a node.
	evidenceLife = 3 * time.Second
	// A kubelet sends a heartbeat every 10 s.
	freshHeartbeat = 12 * time.Second
)

// finding is a yes or no about a node, looked up by one caller while the others wait.
type finding struct {
	mu    sync.Mutex
	at    time.Time
	value bool
}

func (b *Balancer) lookUp(f *finding, find func() (bool, error)) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.at.IsZero() || b.Clock.Since(f.at) >= evidenceLife {
		value, err := find()
		if err != nil {
			return false, err
		}
		f.at, f.value = b.Clock.Now(), value
	}
	return f.value, nil
}

// answers reports whether a node is on the network, as seen from here.
func (t *turn) answers(ctx context.Context, node string) bool {
	answers, _ := t.lookUp(&t.watchOf(node).answers, func() (bool, error) {
		return t.Prober.Answer(ctx, t.Topology.Kubelet(node))[0], nil
	})
	return answers
}

// vouchFor reports whether there is good reason to expect target's kube-vip to pick this Lease up.
func (t *turn) vouchFor(ctx context.Context, target, holder string) (bool, error) {
	pod, identity := t.kubeVip(target), t.identity(target)
	_, failedBefore := t.nextRecord().Bench[target]
	alike := pod.Running && !pod.ElectionOff && pod.Class == t.kubeVip(holder).Class
	switch {
	case failedBefore || t.seemsHung(target) || pod.NeverCompetesAgain() || identity.Guessed || !alike && !identity.Seen:
		return false, nil
	case t.now.Before(t.Cluster.Life(target).LastRenewal.Add(t.timings(target).RetryPeriod + renewalSlack)):
		return true, nil
	}
	// A dead node reads Ready for most of a minute.
	beats, err := t.lookUp(&t.watchOf(target).beats, func() (bool, error) {
		heartbeat, err := t.heartbeat(ctx, target)
		return t.isFresh(heartbeat), err
	})
	if err != nil {
		return false, fmt.Errorf("reading the heartbeat of node %s: %w", target, err)
	}
	return beats && (!t.options.EarlyFailover || t.answers(ctx, target) || !t.answers(ctx, holder)), nil
}

// isFresh is the one place that compares a node's clock with ours. A skewed one costs no more than a careful handover.
func (b *Balancer) isFresh(heartbeat metav1.MicroTime) bool {
	return b.Clock.Since(heartbeat.Time).Abs() < freshHeartbeat
}

func (t *turn) seemsHung(node string) bool {
	watch, lastRenewal := t.watchOf(node), t.Cluster.Life(node).LastRenewal
	t.mu.Lock()
	defer t.mu.Unlock()
	return watch.hung != nil && watch.hung.incarnation == t.kubeVip(node).Incarnation && watch.hung.lastRenewal.Equal(lastRenewal)
}
