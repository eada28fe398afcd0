package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// AgentState sums up a node's agent.
type AgentState string

// The states of an agent.
const (
	AgentReady AgentState = "Ready"
	// AgentOff is that of every node while the balancer ignores the agents.
	AgentOff AgentState = "Off"
	// AgentMissing has never reported, and AgentLost has stopped.
	AgentMissing      AgentState = "Missing"
	AgentLost         AgentState = "Lost"
	AgentCannotFence  AgentState = "CannotFence"
	AgentCannotAnswer AgentState = "CannotAnswer"
)

// AgentOn returns the state of a node's agent.
func AgentOn(topology *snapshot.Topology, node string) AgentState {
	switch agent := topology.Agent(node); {
	case topology.State.Settings.NoAgents:
		return AgentOff
	case slices.Contains(topology.State.LostAgents, node):
		return AgentLost
	case agent == nil:
		return AgentMissing
	case agent.CannotAnswer != "":
		return AgentCannotAnswer
	case agent.CannotFence != "":
		return AgentCannotFence
	}
	return AgentReady
}

// WhyKubeVip says why kube-vip announces a managed VIP on its holder, or returns "" if the agent does.
func WhyKubeVip(view snapshot.View, holder string) string {
	switch {
	case view.ByAgent:
		return ""
	case view.Group.Guest:
		return cmp.Or(view.WhyNoAgent(holder), view.Group.Pinned)
	}
	return cmp.Or(view.WhyNoAgent(holder), "no balancer has given it to the agent on "+holder)
}

// awaitsHeartbeat reports whether a VIP that was given to the agents may only seem to be kube-vip's again, because
// their clocks and ours differ.
func (l *Live) awaitsHeartbeat(view snapshot.View) bool {
	heartbeat := l.LastSign()
	return !view.ByAgent && view.Assignment != nil && view.Assignment.Spec.AnnouncedBy == v1alpha1.Agent &&
		heartbeat != nil && time.Since(heartbeat.Since) < 2*record.HeartbeatPeriod
}
