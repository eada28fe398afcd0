package record

import (
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Each check must go without a success for so long before it fails.
const NetworkCheckPatience, ServiceCheckPatience = time.Second, 2400 * time.Millisecond

// IdleNetworkCheckInterval passes between two questions of a node that is a candidate for no VIP on a network.
const IdleNetworkCheckInterval = 5 * time.Second

// Checks are the results of an agent's network check and service check. An agent only observes. The balancer compares
// the agents' results to find the node that is at fault.
type Checks struct {
	// Networks say whether the agent's own node reaches each network that may carry a VIP.
	Networks []NetworkCheck `json:"networks,omitempty"`
	// Nodes say whether other nodes serve the VIPs that they share with the agent's node.
	Nodes []NodeCheck `json:"nodes,omitempty"`
	// VIPs say whether the VIPs for which this agent is the prober are served on their holders.
	VIPs []VIPCheck `json:"vips,omitempty"`
}

// IsZero reports whether the agent has reported no check at all.
func (c Checks) IsZero() bool { return len(c.Networks)+len(c.Nodes)+len(c.VIPs) == 0 }

// CheckResult sums up the latest probes of one check.
type CheckResult string

// The results. A fault that strikes all nodes at once takes every agent's result from Passes to Missed before it takes
// any to Fails. Afterwards, every result leaves Fails before any is back at Passes.
const (
	// Unproven has neither succeeded nor missed so far.
	Unproven CheckResult = "Unproven"
	// NeverPassed has been tried for a while, and has never succeeded. The check may be blocked.
	NeverPassed CheckResult = "NeverPassed"
	// Passes has not missed lately.
	Passes CheckResult = "Passes"
	// Unsteady succeeds, but has missed lately.
	Unsteady CheckResult = "Unsteady"
	// Missed has had no success in its last few probes.
	Missed CheckResult = "Missed"
	// Fails has had no success for longer than packet loss explains.
	Fails CheckResult = "Fails"
)

// Succeeds reports whether a probe has just been answered.
func (r CheckResult) Succeeds() bool { return r == Passes || r == Unsteady }

// Misses reports whether the last probes have all gone unanswered.
func (r CheckResult) Misses() bool { return r == Missed || r == Fails }

// Network is a subnet to which one of a node's interfaces is attached.
type Network struct {
	Interface string       `json:"interface"`
	Subnet    netip.Prefix `json:"subnet"`
}

// NetworkCheck says whether a node reaches the gateway of a network or, if there is no gateway, any other node on it.
type NetworkCheck struct {
	Network
	Gateway netip.Addr  `json:"gateway,omitzero"`
	Result  CheckResult `json:"result"`
	// NeverAnswered is set if the agent has had no answer since it started.
	NeverAnswered bool `json:"neverAnswered,omitempty"`
	// Idle is set if the node is a candidate for no VIP on the network. It then asks seldom, so its result may be old.
	Idle bool `json:"idle,omitempty"`
}

// Route is what a network check asks about, on whichever interface.
type Route struct {
	Subnet  netip.Prefix
	Gateway netip.Addr
}

// Route returns what two nodes' checks must have in common to be compared.
func (c NetworkCheck) Route() Route { return Route{c.Subnet, c.Gateway} }

// HasLostGateway reports whether a gateway that used to answer no longer does.
func (c NetworkCheck) HasLostGateway() bool {
	return c.Gateway.IsValid() && c.Result == Fails && !c.NeverAnswered
}

// NodeCheck says whether any Service accepts a connection by way of another node.
type NodeCheck struct {
	Node   string      `json:"node"`
	Result CheckResult `json:"result"`
	// Namespace is set if the check does not succeed, and all Services that it goes by are in that one namespace.
	Namespace string `json:"namespace,omitempty"`
}

// GetsNoAnswer reports whether the check misses, or has never succeeded although it was tried.
func (c NodeCheck) GetsNoAnswer() bool { return c.Result.Misses() || c.Result == NeverPassed }

// Doubts reports whether the service check gets no answer from a node, in a way that bears on a namespace's VIPs.
func (c Checks) Doubts(node, namespace string) bool {
	return slices.ContainsFunc(c.Nodes, func(check NodeCheck) bool {
		return check.Node == node && check.GetsNoAnswer() && (check.Namespace == "" || check.Namespace == namespace)
	})
}

// ResultOn returns the result of the service check on a node, or "" if the agent does not check that node.
func (c Checks) ResultOn(node string) CheckResult {
	if i := slices.IndexFunc(c.Nodes, func(check NodeCheck) bool { return check.Node == node }); i >= 0 {
		return c.Nodes[i].Result
	}
	return ""
}

// VIPOutcome says what becomes of a connection to a VIP that has accepted one before.
type VIPOutcome string

// The outcomes.
const (
	Accepted VIPOutcome = "Accepted"
	Refused  VIPOutcome = "Refused"
	// DroppedByHolder means that the holder does not answer, while another node accepts the connection.
	DroppedByHolder VIPOutcome = "DroppedByHolder"
	// DroppedEverywhere means that no node answers. A NetworkPolicy that blocks the check looks like that too.
	DroppedEverywhere VIPOutcome = "DroppedEverywhere"
)

// VIPCheck lists the VIPs that have one outcome on one holder.
type VIPCheck struct {
	Holder  string     `json:"holder"`
	Outcome VIPOutcome `json:"outcome"`
	// Names are those of the VIPAssignments, sorted.
	Names []string `json:"names"`
}

// OutcomeOf returns the outcome for a VIPAssignment on a holder, or "" if the agent knows none.
func (c Checks) OutcomeOf(name, holder string) VIPOutcome {
	for _, check := range c.VIPs {
		_, isListed := slices.BinarySearch(check.Names, name)
		if isListed && check.Holder == holder {
			return check.Outcome
		}
	}
	return ""
}

// FailedCheck is the balancer's finding that a node fails a check which other nodes pass.
type FailedCheck struct {
	// Reason is NetworkUnreachable or NotServing.
	Reason placement.Reason `json:"reason"`
	// Network is the one that is unreachable.
	Network Network `json:"network,omitzero"`
	// Namespace is set if only that namespace's Services are known not to be served. One bad pod can cause that, so
	// it then bears on no other namespace's VIPs.
	Namespace string `json:"namespace,omitempty"`
	// Since estimates when the fault began.
	Since metav1.MicroTime `json:"since"`
}
