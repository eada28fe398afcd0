package placement

// Reason says why a node was passed over. Events, metrics and reports all use these words.
type Reason string

// Chosen marks the preferred node.
const Chosen Reason = "Chosen"

// Reasons why a node is not able to hold the VIP.
const (
	NodeGone           Reason = "NodeGone"
	NodeNotReady       Reason = "NodeNotReady"
	NetworkUnavailable Reason = "NetworkUnavailable"
	KubeVipAbsent      Reason = "KubeVipAbsent"
	NoReadyEndpoint    Reason = "NoReadyEndpoint"
	NodeSilent         Reason = "NodeSilent"
	FailedPickup       Reason = "FailedPickup"
	LeaseExpired       Reason = "LeaseExpired"
	StoppedCompeting   Reason = "StoppedCompeting"
)

// Reasons why an able node ranks below the preferred one, in the order in which they are compared.
const (
	NodeEvacuating Reason = "NodeEvacuating"
	NotListed      Reason = "NotListed"
	NoMarkedPod    Reason = "NoMarkedPod"
	NodeCordoned   Reason = "NodeCordoned"
	LowerPriority  Reason = "LowerPriority"
	SpreadFuller   Reason = "SpreadFuller"
	NotHolder      Reason = "NotHolder"
	TieBreak       Reason = "TieBreak"
)
