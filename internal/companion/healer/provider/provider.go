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
	// Permits returns why this node must be left alone, or nil. Replace is as in the Request that would follow.
	Permits(ctx context.Context, node *corev1.Node, replace bool) error
	// Repair requests an attempt, if Permits would allow it, and says what it did. Asked for the same attempt again,
	// it does nothing more.
	Repair(ctx context.Context, node *corev1.Node, request Request) (string, error)
	// Follow cleans up after the attempts that are no longer wanted, and returns the outcomes so far.
	// Replacements are the attempts that were requested with Replace, and have no outcome yet.
	Follow(ctx context.Context, wanted Wanted, replacements []Attempt) (Outcomes, error)
	// Report publishes the cluster's health. It is healthy if there are no faults.
	Report(ctx context.Context, faults func(context.Context) map[string]string) error
}

// WhileReplacing returns the faults to report during a replacement. Magnum takes no reports from the start of its
// update, and none after a failed one. So the last report names no node, which might recover.
func WhileReplacing() map[string]string {
	return map[string]string{"nodes": "a replacement was requested; no further report until the update is complete"}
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
	// Replace asks for the server to be replaced. Without it, the server and its disks must stay, unless the config's
	// RemediatorMayDelete says otherwise.
	Replace bool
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
