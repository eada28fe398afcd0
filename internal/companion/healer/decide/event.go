package decide

import "fmt"

// Reason names a step or a hold, in Events and metrics alike.
type Reason string

// The steps.
const (
	ReasonEvacuating      Reason = "Evacuating"
	ReasonCordoned        Reason = "Cordoned"
	ReasonDraining        Reason = "Draining"
	ReasonVIPsRemain      Reason = "VIPsRemain"
	ReasonDrained         Reason = "Drained"
	ReasonDrainIncomplete Reason = "DrainIncomplete"
	ReasonRepairRequested Reason = "RepairRequested"
	ReasonProviderError   Reason = "ProviderError"
	ReasonRepairSucceeded Reason = "RepairSucceeded"
	ReasonRepairFailed    Reason = "RepairFailed"
	ReasonGaveUp          Reason = "GaveUp"
	ReasonRecovered       Reason = "Recovered"
	ReasonInconclusive    Reason = "CheckInconclusive"
	ReasonWriteFailed     Reason = "WriteFailed"
)

// The holds.
const (
	HeldOptedOut         Reason = "OptedOut"
	HeldPaused           Reason = "Paused"
	HeldBlocked          Reason = "RepairBlocked"
	HeldMaintenance      Reason = "InMaintenance"
	HeldTooManySick      Reason = "TooManySick"
	HeldProviderOff      Reason = "ProviderOff"
	HeldCoolingDown      Reason = "CoolingDown"
	HeldTreatmentLimit   Reason = "TreatmentLimit"
	HeldControlPlaneBusy Reason = "ControlPlaneBusy"
	HeldReplacementBusy  Reason = "ReplacementBusy"
	HeldMajority         Reason = "MajorityAtRisk"
)

// Event is the reason and the message of a Kubernetes Event.
type Event struct {
	Reason  Reason
	Message string
}

// Eventf formats an Event.
func Eventf(reason Reason, format string, args ...any) Event {
	return Event{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Warning reports whether a person should look.
func (r Reason) Warning() bool {
	switch r {
	case ReasonCordoned, ReasonDraining, ReasonDrained, ReasonRepairRequested, ReasonRepairSucceeded, ReasonRecovered,
		HeldOptedOut, HeldMaintenance, HeldPaused:
		return false
	default:
		return true
	}
}
