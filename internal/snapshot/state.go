package snapshot

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// StateKey names the Lease that holds the balancer's State.
func (c *Cluster) StateKey() Key { return c.stateKey }

// LeaderLease returns the Lease that elects the active balancer, or nil.
func (c *Cluster) LeaderLease() *Lease {
	return c.Lease(Key{Namespace: c.stateKey.Namespace, Name: record.LeaderLease})
}

// OwnState makes the caller the author of the State, starting from the published bench and its own settings.
func (c *Cluster) OwnState(settings record.Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownsState = true
	c.setState(record.State{Settings: settings, Silent: c.state.Silent, KubeVipAccounts: c.state.KubeVipAccounts})
	c.announceAll()
}

// FollowState goes back to reading the State from its Lease.
func (c *Cluster) FollowState() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ownsState = false
	c.readState()
}

// Bench benches a node for all Leases, unless it has renewed one since lastRenewal. Its next renewal lifts the bench.
func (c *Cluster) Bench(node string, silence record.Silence, lastRenewal time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lives[node].LastRenewal.Equal(lastRenewal) {
		c.setSilence(node, &silence)
	}
}

// LiftBench takes a node off the bench.
func (c *Cluster) LiftBench(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setSilence(node, nil)
}

func (c *Cluster) setSilence(node string, silence *record.Silence) {
	if _, benched := c.state.Silent[node]; !c.ownsState || silence == nil && !benched {
		return
	}
	silent := map[string]record.Silence{}
	for other, kept := range c.state.Silent {
		if other != node {
			silent[other] = kept
		}
	}
	if silence != nil {
		silent[node] = *silence
	}
	c.setState(record.State{Settings: c.state.Settings, Silent: silent, KubeVipAccounts: c.state.KubeVipAccounts})
	c.changed(c.stateKey)
}

func (c *Cluster) readState() {
	if c.ownsState {
		return
	}
	var state record.State
	if lease := c.leases[c.stateKey]; lease != nil {
		state = record.ReadState(lease.Object)
	}
	c.setState(state)
}

func (c *Cluster) setState(state record.State) {
	if state.Encode() != c.state.Encode() {
		c.state = state
		c.outdateTopology()
	}
}
