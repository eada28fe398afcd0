// Package provider defines what the healer asks of whoever repairs nodes.
package provider

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

// Provider repairs nodes. It remembers no attempt itself, and is safe for concurrent use.
type Provider interface {
	// Enabled returns why no repair may start now, or nil.
	Enabled(ctx context.Context) error
	// Permits returns why this node must be left alone, or nil.
	Permits(ctx context.Context, node *corev1.Node) error
	// Repair requests an attempt, if Permits would allow it, and says what it did. Asked for the same attempt again,
	// it does nothing more.
	Repair(ctx context.Context, node *corev1.Node, request Request) (string, error)
	// Follow cleans up after the attempts that are no longer wanted, and returns the outcomes so far.
	Follow(ctx context.Context, wanted Wanted) (Outcomes, error)
	// Report publishes the cluster's health. It is healthy if there are no faults.
	Report(ctx context.Context, faults func(context.Context) map[string]string) error
}

// Refusal is an error after which nothing has been done to the node.
type Refusal struct{ error }

// Refuse formats a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Request asks for an attempt.
type Request struct {
	// Number counts from 1.
	Number  int
	Started time.Time
	// AfterFailure is set if an earlier attempt has not cured this sickness.
	AfterFailure bool
	// Again is set if this attempt may have been asked for before, by this healer or by an earlier one.
	Again bool
}

// Attempt identifies one repair of one node.
type Attempt struct {
	Node, Started string
}

// Wanted reports whether an attempt is still needed.
type Wanted func(context.Context, Attempt) (bool, error)

// Outcomes are those of the attempts that have ended.
type Outcomes map[Attempt]decide.Outcome

// AttemptOf returns the identity of the attempt that started at a given time.
func AttemptOf(node string, started time.Time) Attempt {
	return Attempt{Node: node, Started: started.UTC().Format(time.RFC3339Nano)}
}
