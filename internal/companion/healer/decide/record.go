package decide

import (
	"encoding/json"
	"time"
)

const (
	// RecordKey is the Node annotation that holds the Record.
	RecordKey     = "kube-vip-balancer.io/healer"
	formatVersion = 1
)

// Phase is how far a sick node has come. A node at rest has none.
type Phase string

// The phases. All but Evacuating are treatment.
const (
	Evacuating Phase = "Evacuating"
	// Isolated is as far as a node goes without a provider.
	Isolated  Phase = "Isolated"
	Draining  Phase = "Draining"
	Repairing Phase = "Repairing"
	GaveUp    Phase = "GaveUp"
)

// Record is the healer's memory of one node. Every later release must read it.
type Record struct {
	Version int   `json:"v"`
	Phase   Phase `json:"phase,omitempty"`
	// Failing holds when each failing check began to fail.
	Failing      map[string]time.Time `json:"failing,omitempty"`
	HealthySince time.Time            `json:"healthySince,omitzero"`
	// Cordoned is set while the cordon is the healer's.
	Cordoned bool `json:"cordoned,omitempty"`
	// ForeignMark is set if somebody else's evacuation mark was there before that cordon.
	ForeignMark bool    `json:"foreignMark,omitempty"`
	Attempts    int     `json:"attempts,omitempty"`
	Attempt     Attempt `json:"attempt,omitzero"`
	// Failed is set once an attempt has not helped, until the node recovers.
	Failed bool `json:"failed,omitempty"`
	// Idle is since when the treatment has stood still, and Blocked is why, if its last step said so.
	Idle    time.Time `json:"idle,omitzero"`
	Blocked string    `json:"blocked,omitempty"`
	// Recovered is when the last treatment ended.
	Recovered time.Time `json:"recovered,omitzero"`
}

// Attempt is the latest repair.
type Attempt struct {
	// Started is stored before the provider is asked, and tells the provider whether it has been asked already.
	Started   time.Time `json:"started"`
	Requested time.Time `json:"requested,omitzero"`
	Concluded time.Time `json:"concluded,omitzero"`
}

// ReadRecord reads the annotation. A damaged one reads as none.
func ReadRecord(text string) Record {
	var record Record
	if text == "" || json.Unmarshal([]byte(text), &record) != nil {
		return Record{}
	}
	return record
}

// Encode returns the annotation's value, or "" if there is nothing to remember.
func (r Record) Encode() string {
	if !r.Active() && r.Attempts == 0 {
		return ""
	}
	r.Version = formatVersion
	text, _ := json.Marshal(r) // Its times have all been through stamp or JSON.
	return string(text)
}

// Active reports whether the node has fallen sick and not yet recovered.
func (r Record) Active() bool { return r.Phase != "" }

// InTreatment reports whether more has been done than to ask the VIPs away.
func (r Record) InTreatment() bool { return r.Cordoned || r.Active() && r.Phase != Evacuating }

// requested reports whether the provider has taken the latest attempt, and no later one is being prepared.
func (r Record) requested() bool { return r.Phase == Repairing && !r.Attempt.Requested.IsZero() }

// unrequested reports whether an attempt is stored and the provider has yet to take it.
func (r Record) unrequested() bool { return r.Phase == Repairing && r.Attempt.Requested.IsZero() }

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
