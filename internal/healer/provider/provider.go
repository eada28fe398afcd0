// Package provider defines what the healer asks of whoever repairs nodes.
package provider

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/healer/triage"
)

// Provider repairs nodes. It remembers no attempt itself, and is safe for concurrent use.
type Provider interface {
	// Enabled returns why no repair may start now, or nil.
	Enabled(ctx context.Context) error
	// Repair requests an attempt, and says what it did. Asked for the same attempt again, it does nothing more.
	Repair(ctx context.Context, node *corev1.Node, number int, started time.Time) (string, error)
	// Follow cleans up after the attempts that are no longer wanted, and returns the outcomes of those that have ended.
	Follow(ctx context.Context, wanted func(Attempt) (bool, error)) (map[Attempt]triage.Outcome, error)
	// Report publishes the cluster's health. It is healthy if there are no faults.
	Report(ctx context.Context, faults map[string]string) error
}

// Attempt identifies one repair of one node.
type Attempt struct {
	Node, Started string
}

// AttemptOf returns the identity of the attempt that started at a given time.
func AttemptOf(node string, started time.Time) Attempt {
	return Attempt{Node: node, Started: started.UTC().Format(time.RFC3339Nano)}
}

// Cluster API's annotations on a Node, which lead to its Machine.
const (
	MachineKey          = "cluster.x-k8s.io/machine"
	MachineNamespaceKey = "cluster.x-k8s.io/cluster-namespace"
)
