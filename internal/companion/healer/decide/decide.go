// Package decide decides what happens next to each node. It is pure: no I/O, no clock, no logging.
package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Policy holds the limits and the timings.
type Policy struct {
	MaxTreatedPercent, MaxSickPercent int
	MaxAttempts                       int
	HealthyDuration                   time.Duration
	CoolDown, ForgetAttemptsAfter     time.Duration
	// Repairs is unset if there is no provider.
	Repairs bool
	// ReplaceAfter is how many attempts come before a worker's server is replaced. With 0, none is.
	ReplaceAfter int
	// An attempt has failed RepairDelay after the provider concluded it, or RepairTimeout after it was requested.
	RepairDelay, RepairTimeout time.Duration
	// RetryDelay is how often a blocked node is tried again.
	RetryDelay time.Duration
}

// Status is what a check says.
type Status int

// The statuses.
const (
	// Unknown says nothing about the node: the check has not run, or could not.
	Unknown Status = iota
	Passing
	// Suspect is a failure that has yet to be confirmed.
	Suspect
	Failing
	// Refused is an answer that faults our own token. It ends a failure, and proves no health.
	Refused
)

// Result is the latest result of one check on one node.
type Result struct {
	Check             string
	Status            Status
	Since             time.Time
	UnhealthyDuration time.Duration
	Detail            string
}

// Inconclusive reports whether the check was tried and could not run.
func (r Result) Inconclusive() bool {
	return r.Status == Unknown && r.Detail != "" || r.Status == Refused
}

// Outcome is what the provider says of an attempt that it has concluded.
type Outcome struct {
	Succeeded bool
	Message   string
}

// Writer is who last wrote a field, by the API server's account.
type Writer int

// The writers.
const (
	UnknownWriter Writer = iota
	Healer
	SomebodyElse
)

// State is the part of a Node that the healer writes.
type State struct {
	Record Record
	// Mark is the value of the evacuation mark, if Marked.
	Mark     string
	Marked   bool
	Cordoned bool
	// HostPathPod names a pod that wrote to the node's own disk. Its data outlives its eviction, and the Record.
	HostPathPod string
}

// Equal reports whether two states are stored alike.
func (s State) Equal(other State) bool {
	return s.Mark == other.Mark && s.Marked == other.Marked && s.Cordoned == other.Cordoned &&
		s.HostPathPod == other.HostPathPod && s.Record.Encode() == other.Record.Encode()
}

const ownMarkPrefix, drainMarkPrefix = "healer", "drain"

func (s State) ownMark() bool     { return s.Marked && strings.HasPrefix(s.Mark, ownMarkPrefix) }
func (s State) foreignMark() bool { return s.Marked && !s.ownMark() }
func (s State) drainMark() bool   { return s.Marked && strings.HasPrefix(s.Mark, drainMarkPrefix) }

// Work is what takes longer than a write.
type Work string

// The kinds of work.
const (
	// Vet looks for what forbids a repair, before the node is touched.
	Vet Work = "vet"
	// Drain waits for the VIPs to leave, and then empties a worker.
	Drain  Work = "drain"
	Repair Work = "repair"
)

// Node is all that is known of one node.
type Node struct {
	Name string
	State
	CordonedBy                    Writer
	ControlPlane, Ready, OptedOut bool
	// Silent is set while the kubelet does not answer.
	Silent bool
	// Results is empty for a node that is not checked.
	Results []Result
	// Done is the work that has finished and is not yet in the Record.
	Done Work
	// Blocked says why the latest work could not be done, until that is in the Record.
	Blocked string
	// FoundHostPathPod is what the latest work found, until that is in the State.
	FoundHostPathPod string
	// Outcome is set once the provider has concluded the Record's attempt.
	Outcome *Outcome
}

// Sick reports whether the node has a confirmed failure, or has yet to recover from one.
func (n Node) Sick() bool { return n.Record.Active() || n.has(Failing) }

func (n Node) looksSick() bool { return n.Sick() || n.has(Suspect) }

func (n Node) has(status Status) bool {
	return slices.ContainsFunc(n.Results, func(r Result) bool { return r.Status == status })
}

// DeletedNode is a Node that was deleted under repair, and whose replacement has yet to join.
type DeletedNode struct{ ControlPlane bool }

// Cluster is the input of a decision.
type Cluster struct {
	Now   time.Time
	Nodes []Node
	// ProviderOff says why the provider takes no repairs now, or is empty.
	ProviderOff string
	// Paused is the operator's reason for a pause, quoted, or is empty.
	Paused string
	// LastHalt is when a Decision was last Halted.
	LastHalt time.Time
	// Started is when this healer began to watch. An outage may have ended just then.
	Started time.Time
	// Deleted count as under treatment.
	Deleted []DeletedNode
}

// Plan is the next step of one node. Work is planned only for a State that is already stored.
type Plan struct {
	State
	Work Work
	// Replace is set if the Work is for an attempt that replaces the server.
	Replace bool
	// Hold is why the node does not take the step that is due.
	Hold Event
	// Events describe the change of State.
	Events []Event
}

// Decision has a Plan for each of the Cluster's nodes, in their order.
type Decision struct {
	Plans []Plan
	// Halted is set during a pause, and while too many nodes look sick.
	Halted bool
}

// Next plans the next step of every node.
func Next(policy Policy, cluster Cluster) Decision {
	cluster.Now = stamp(cluster.Now)
	counts := countNodes(policy, cluster)
	decision := Decision{Plans: make([]Plan, len(cluster.Nodes)), Halted: counts.halted()}
	for _, i := range longestSickFirst(cluster.Nodes) {
		p := planner{nodeCounts: counts, node: cluster.Nodes[i], Plan: Plan{State: cluster.Nodes[i].State}}
		p.decide()
		decision.Plans[i] = p.Plan
	}
	return decision
}

// longestSickFirst puts blocked nodes last, so that their retries starve no other.
func longestSickFirst(nodes []Node) []int {
	order, since := make([]int, len(nodes)), make([]time.Time, len(nodes))
	for i, node := range nodes {
		order[i] = i
		for _, began := range node.Record.Failing {
			if since[i].IsZero() || began.Before(since[i]) {
				since[i] = began
			}
		}
	}
	slices.SortFunc(order, func(a, b int) int {
		blocked := func(i int) int { return min(len(nodes[i].Record.Blocked), 1) }
		return cmp.Or(blocked(a)-blocked(b), since[a].Compare(since[b]), strings.Compare(nodes[a].Name, nodes[b].Name))
	})
	return order
}
