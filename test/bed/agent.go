package bed

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// The identity that the manifest gives the agents.
const (
	AgentNamespace      = ProductNamespace + "-agent"
	agentServiceAccount = "kube-vip-balancer-agent"
)

// AgentSpec describes the agent of one node.
type AgentSpec struct {
	// CannotFence, if set, is why its fence has no effect.
	CannotFence string
}

// StartAgent runs the real agent in this process, under the manifest's ServiceAccount, and returns once the node has
// an agent's Lease. It shares the node's fate. Kill the node's earlier agent first.
func (n *Node) StartAgent(ctx context.Context, segment *standin.Segment, spec AgentSpec) (*standin.Agent, error) {
	b := n.bed
	api, err := b.SignIn(ctx, AgentNamespace, agentServiceAccount)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(b.Dir, fmt.Sprintf("agent-%d-%s.log", b.next("agent"), n.Name)))
	if err != nil {
		return nil, fmt.Errorf("start the agent on %s: %w", n.Name, err)
	}
	agent := segment.StartAgent(standin.AgentConfig{
		Node: n.Name, API: api, Namespace: AgentNamespace, CannotFence: spec.CannotFence,
		Log: logr.FromSlogHandler(slog.NewJSONHandler(log, nil)),
	})
	b.onStop(func() {
		agent.Kill()
		_ = log.Close()
	})
	n.mu.Lock()
	n.agent, n.segment = agent, segment
	n.mu.Unlock()
	return agent, b.APIServer.WaitUntil(ctx, func() error {
		return b.Client.Get(ctx, client.ObjectKey{Namespace: AgentNamespace, Name: n.Name}, &coordinationv1.Lease{})
	})
}
