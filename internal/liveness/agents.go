package liveness

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// NoteAgent takes in a change to the Lease of a node's agent.
func (t *Tracker) NoteAgent(name string) {
	t.with(name, func(n *node) {
		lease := t.Snapshot.Lease(t.Snapshot.AgentKey(name))
		if lease == nil || lease.SawChange {
			t.SetAgentLost(name, false)
		}
		if lease == nil || !lease.SawChange {
			return
		}
		// It is on the network after all, so it may go on serving. It is passed over until its kubelet speaks too.
		if silence := t.Snapshot.Topology().State.Silent[name]; silence.Unreachable {
			t.SetSilence(name, &record.Silence{Heartbeat: silence.Heartbeat})
		}
		for namespace, m := range n.marks {
			if m.presence == snapshot.Unreachable {
				t.setMark(namespace, name, n, &mark{snapshot.Silent, m.heartbeat, m.since})
			}
		}
	})
	t.WakeNode(name)
}

// listenForAgent marks a node's agent lost once its Lease, and all that it has put into force, has run out.
func (i *inspection) listenForAgent(ctx context.Context) error {
	key := i.Snapshot.AgentKey(i.name)
	lease := i.Snapshot.Lease(key)
	if lease == nil || i.Snapshot.Topology().Agent(i.name) == nil {
		return nil
	}
	since := later(lease.Since, i.troubleAt)
	patience := max(min(lease.Seen.Duration, kubevip.MaxDuration), record.AgentGrace)
	if expiry := since.Add(patience); i.now.Before(expiry) {
		i.lookAgain = append(i.lookAgain, expiry)
		return errors.Join(i.probeIfLate(ctx, key, lease, since), i.noteKubeletIfLate(ctx, lease, since))
	}
	i.lookAgainIn(silencePoll)
	// It may be our watch that has stopped.
	live, err := i.GetLease(ctx, key)
	if err != nil || live.ResourceVersion != lease.Object.ResourceVersion {
		return err
	}
	i.with(i.name, func(*node) {
		if i.Snapshot.Lease(key) == lease && i.apiTroubleAt.Equal(i.troubleAt) {
			log.FromContext(ctx).Info("Agent has stopped reporting", "node", i.name)
			i.SetAgentLost(i.name, true)
		}
	})
	if i.Snapshot.Topology().Agent(i.name) != nil {
		return nil
	}
	return i.markIfKubeletIsSilentToo(ctx, since)
}

// kubeletReading is a node's heartbeat, as it was read when its agent had missed one.
type kubeletReading struct {
	heartbeat metav1.MicroTime
	// silentSince is when the agent's silence began, and at when this was read.
	silentSince, at time.Time
}

func (i *inspection) noteKubeletIfLate(ctx context.Context, lease *snapshot.Lease, since time.Time) error {
	due := since.Add(lease.AgentWindow())
	if i.now.Before(due) {
		i.lookAgain = append(i.lookAgain, due)
		return nil
	}
	if i.node.kubelet.silentSince.Equal(since) {
		return nil
	}
	heartbeat, err := i.readHeartbeat(ctx, i.name)
	if err == nil {
		i.node.kubelet = kubeletReading{heartbeat, since, i.now}
	}
	return err
}

// markIfKubeletIsSilentToo tells a node that is cut off from the API server from one that has only lost its agent.
func (i *inspection) markIfKubeletIsSilentToo(ctx context.Context, since time.Time) error {
	before := i.node.kubelet
	if !before.silentSince.Equal(since) || before.heartbeat.IsZero() || i.now.Sub(before.at) < i.node.heartbeatGap() {
		return nil
	}
	heartbeat, err := i.readHeartbeat(ctx, i.name)
	if err != nil || !heartbeat.Equal(&before.heartbeat) {
		return err
	}
	return i.markSilent(ctx, i.name, finding{why: cutOff, since: i.now})
}

// probeIfLate finds a node dead or frozen at its agent's first missed heartbeat. Under a global election it has no
// Lease to miss.
func (i *inspection) probeIfLate(ctx context.Context, key snapshot.Key, lease *snapshot.Lease, since time.Time) error {
	isIdle := lease.Seen.Duration > record.MissedHeartbeats*record.HeartbeatPeriod
	// Where probes may be filtered, a node that has Leases is judged by those.
	if isIdle || len(i.leases) > 0 && !i.node.hasAnswered.Load() ||
		i.Snapshot.Topology().State.Silent[i.name].Unreachable {
		return nil
	}
	if due := since.Add(record.HeartbeatPeriod + kubevip.RenewalSlack); i.now.Before(due) {
		i.lookAgain = append(i.lookAgain, due)
		return nil
	}
	i.lookAgainIn(silencePoll)
	live, err := i.GetLease(ctx, key)
	if err != nil || live.ResourceVersion != lease.Object.ResourceVersion {
		return err
	}
	found, agentDue := finding{since: i.now}, since.Add(record.HeartbeatPeriod)
	switch {
	case i.isUnreachable(ctx):
		found.why = offNetwork
	case i.isFrozen(ctx, agentDue):
		found = finding{why: frozen, since: agentDue}
	}
	if found.why == "" || i.Snapshot.Lease(key) != lease || !i.APITroubleAt().Equal(i.troubleAt) {
		return nil
	}
	return i.markSilent(ctx, i.name, found)
}

// agentRenewedSince reports whether a node's agent has been seen to write its Lease after a time.
func (t *Tracker) agentRenewedSince(name string, since time.Time) bool {
	lease := t.Snapshot.Lease(t.Snapshot.AgentKey(name))
	return lease != nil && lease.SawChange && lease.Since.After(since)
}

// AgentLives reports whether the target of a planned move has just shown that it is there.
func (t *Tracker) AgentLives(ctx context.Context, namespace, target, holder string) (bool, error) {
	// A probe shows only that the node is there, and an idle agent's Lease runs for long.
	lease := t.Snapshot.Lease(t.Snapshot.AgentKey(target))
	if lease == nil || t.Clock.Since(lease.Since) > lease.Seen.Duration/record.MissedHeartbeats+cacheLife {
		return false, nil
	}
	if answers, err := t.Answers(ctx, namespace, target, holder); err != nil || answers {
		return answers, err
	}
	return t.agentRenewedSince(target, t.Clock.Now().Add(-cacheLife)), nil
}

// NoteTakeover marks silent a node that a standby has stopped hearing, so that no VIP returns to it yet.
func (t *Tracker) NoteTakeover(ctx context.Context, namespace, name string, unheardSince time.Time) error {
	t.noteUnheard(name, unheardSince)
	return t.markSilent(ctx, name, finding{takenOver, namespace, t.Clock.Now()})
}
