package standin

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent"
	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// AgentConfig describes one node's agent.
type AgentConfig struct {
	Node string
	API  *rest.Config
	// Namespace holds the agents' Leases.
	Namespace string
	// CannotFence, if set, is why its fence has no effect.
	CannotFence string
	// Log is silent by default.
	Log logr.Logger
}

// Agent is the real agent, running in this process on a Segment.
type Agent struct {
	// Checker has the results of its checks.
	Checker *Checker

	network *agentNetwork
	pinger  *pinger
	link    *apiLink
	stop    context.CancelFunc
	stopped chan struct{}
}

// StartAgent returns at once.
func (s *Segment) StartAgent(config AgentConfig) *Agent {
	ctx, stop := context.WithCancel(context.Background())
	a := &Agent{
		network: s.newAgentNetwork(config.Node, config.CannotFence), pinger: s.newPinger(config.Node),
		link: newAPILink(), stop: stop, stopped: make(chan struct{}), Checker: NewChecker(),
	}
	api := rest.CopyConfig(config.API)
	api.Wrap(a.link.wrap)
	go func() {
		defer close(a.stopped)
		if err := agent.Run(ctx, agent.Config{
			REST: api, Namespace: config.Namespace,
			Options: decide.Options{Node: config.Node, KeepConnections: true, TakeoverAfter: missedPings * pingInterval},
			Network: a.network, Pinger: a.pinger, Checker: a.Checker, Log: config.Log,
		}); err != nil {
			config.Log.Error(err, "The agent failed")
		}
	}()
	return a
}

// Hears reports whether it pings a node and gets answers, as a standby must before it would take over.
func (a *Agent) Hears(node string) bool {
	address := decide.Address{Interface: InterfaceName}
	a.network.segment.change(node, func(p *port) { address.IP = p.own.Addr() })
	a.pinger.mu.Lock()
	defer a.pinger.mu.Unlock()
	return a.pinger.peers[address].verdict == decide.Alive
}

// Kill ends it as SIGKILL does: what it has put into force, and its Lease, are left to run out.
func (a *Agent) Kill() {
	_ = a.network.Close() // it cannot fail
	a.link.sever()
	a.stop()
	<-a.stopped
}

// CutOff makes its requests and watches hang, as if their packets were dropped.
func (a *Agent) CutOff() { a.link.cut() }

// Reconnect undoes CutOff.
func (a *Agent) Reconnect() { a.link.restore() }
