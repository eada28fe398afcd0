package placement

// Reason says why a node was passed over. Events, metrics and reports all use these words.
type Reason string

// Chosen marks the preferred node.
const Chosen Reason = "Chosen"

// Reasons why a node is not able to hold the VIP.
const (
	NodeGone           Reason = "NodeGone"
	NotAllowed         Reason = "NotAllowed"
	NodeNotReady       Reason = "NodeNotReady"
	NetworkUnavailable Reason = "NetworkUnavailable"
	KubeVipAbsent      Reason = "KubeVipAbsent"
	LinkDown           Reason = "LinkDown"
	NoReadyEndpoint    Reason = "NoReadyEndpoint"
	NodeSilent         Reason = "NodeSilent"
	AgentAbsent        Reason = "AgentAbsent"
	FailedPickup       Reason = "FailedPickup"
	LeaseExpired       Reason = "LeaseExpired"
	StoppedCompeting   Reason = "StoppedCompeting"
	NetworkUnreachable Reason = "NetworkUnreachable"
	NotServing         Reason = "NotServing"
)

// Reasons why an able node ranks below the preferred one, in the order in which they are compared.
const (
	NodeEvacuating Reason = "NodeEvacuating"
	ManualMove     Reason = "ManualMove"
	NotListed      Reason = "NotListed"
	NoMarkedPod    Reason = "NoMarkedPod"
	NodeCordoned   Reason = "NodeCordoned"
	LowerPriority  Reason = "LowerPriority"
	SpreadFuller   Reason = "SpreadFuller"
	NotHolder      Reason = "NotHolder"
	TieBreak       Reason = "TieBreak"
)

var meanings = map[Reason]string{
	Chosen:             "the best able node",
	NodeGone:           "the Node has been deleted",
	NotAllowed:         "a hard rule forbids it",
	NodeNotReady:       "the Node is not Ready",
	NetworkUnavailable: "the Node reports its network unavailable",
	KubeVipAbsent:      "no kube-vip that serves the Service runs there",
	LinkDown:           "the VIP's interface is down or missing there",
	NoReadyEndpoint:    "the Service has no ready pod there",
	NodeSilent:         "the node has fallen silent",
	AgentAbsent:        "no agent reports from there",
	FailedPickup:       "its kube-vip did not pick the Lease up",
	LeaseExpired:       "its kube-vip let the Lease run out",
	StoppedCompeting:   "its kube-vip no longer competes for the Lease",
	NetworkUnreachable: "it does not reach the VIP's network, although other nodes do",
	NotServing:         "Services accept no connection there, although they do on another node",
	NodeEvacuating:     "the node is marked for evacuation",
	ManualMove:         "a manual move prefers another node",
	NotListed:          "the priority does not list it",
	NoMarkedPod:        "it has no ready pod with " + PodKey,
	NodeCordoned:       "the node is cordoned",
	LowerPriority:      "it comes later in the priority",
	SpreadFuller:       "it holds more VIPs of the spread group",
	NotHolder:          "it ranks equal, and the VIP stays where it is",
	TieBreak:           "it ranks equal, and lost the draw",
}

// IsFailedCheck reports whether the reason comes from the network check or the service check.
func (r Reason) IsFailedCheck() bool { return r == NetworkUnreachable || r == NotServing }

// Meaning puts a reason in plain words.
func (r Reason) Meaning() string { return meanings[r] }
