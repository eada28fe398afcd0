package record

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	// StateLease is the Lease, in the product's own namespace, whose annotation StateKey holds the State.
	StateLease = "kube-vip-balancer-state"
	// LeaderLease, in the same namespace, elects the active balancer.
	LeaderLease = "kube-vip-balancer"
	// StateKey is the annotation that holds the State.
	StateKey = "kube-vip-balancer.io/state"
)

// State is what the active balancer tells the gate, the standby and the operator's commands, so that they all
// reach its decisions. It lives where no tenant can write. The zero State is what a missing Lease means.
type State struct {
	Version  Version            `json:"v"`
	Settings Settings           `json:"settings,omitzero"`
	Silent   map[string]Silence `json:"silent,omitempty"`
	// KubeVipAccounts are the accounts outside kube-system whose pods count as kube-vip, sorted.
	KubeVipAccounts []string `json:"kubeVipAccounts,omitempty"`
	// LostAgents are the nodes whose agent has stopped renewing its Lease, sorted.
	LostAgents []string `json:"lostAgents,omitempty"`
	// FailedChecks has, by node, the checks that it fails while other nodes pass them.
	FailedChecks map[string][]FailedCheck `json:"failedChecks,omitempty"`
}

// Settings are the balancer's flags that bear on a decision.
type Settings struct {
	placement.Options
	DryRun bool `json:"dryRun,omitempty"`
	// Unelected is set by a balancer that skips the election, and so gives no sign of life.
	Unelected bool `json:"unelected,omitempty"`
	// NoAgents has every agent ignored.
	NoAgents bool `json:"noAgents,omitempty"`
	// LeaseNamespaces may hold the Leases of Services in other namespaces.
	LeaseNamespaces []string        `json:"leaseNamespaces,omitempty"`
	RenewDeadline   metav1.Duration `json:"renewDeadline,omitzero"`
	RetryPeriod     metav1.Duration `json:"retryPeriod,omitzero"`
}

// Silence keeps a node from all Leases until its next sign of life.
type Silence struct {
	// Unreachable is set if the node is also off the network or frozen, so that it cannot be serving.
	Unreachable bool `json:"unreachable,omitempty"`
	// Heartbeat is the node's last one before the silence. Any other is a sign of life, whatever its clock says.
	Heartbeat metav1.MicroTime `json:"heartbeat,omitzero"`
}

// Fails reports whether a node has a FailedCheck with a reason.
func (s *State) Fails(node string, reason placement.Reason) bool {
	return slices.ContainsFunc(s.FailedChecks[node], func(failed FailedCheck) bool { return failed.Reason == reason })
}

// ReadState returns the State in a Lease. A damaged one reads as the zero State.
func ReadState(lease *coordinationv1.Lease) State { return decode[State](lease.Annotations[StateKey]) }

// Encode returns the annotation's value.
func (s State) Encode() string {
	s.Version = formatVersion
	return encode(s)
}
