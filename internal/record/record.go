// Package record defines what the balancer stores in the cluster. Every later release must read these formats.
package record

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	// Key is the annotation that holds the Record on a Service's Lease.
	Key = "kube-vip-balancer.io/record"
	// ManagedLabel brings a Lease with a name of the user's choosing before the gate.
	ManagedLabel = "kube-vip-balancer.io/managed"
	// WakeKey is the Service annotation that is changed to wake a kube-vip that has stopped competing.
	WakeKey = "kube-vip-balancer.io/wake"

	// MaxSize is that of a Record. It has room for the back-offs of dozens of nodes.
	MaxSize = 8 << 10
	// MaxHolder is the length of the longest placeholder, which no identity exceeds.
	MaxHolder = len(placeholderPrefix) + validation.DNS1123SubdomainMaxLength

	formatVersion = 1
	// The colon keeps a placeholder from ever being a node's name.
	placeholderPrefix = "kube-vip-balancer:"
)

// Record is the balancer's memory of one Lease.
type Record struct {
	Version Version `json:"v"`
	// DurationSeconds is kube-vip's own Lease duration, which a release or a placeholder overwrites.
	DurationSeconds int32              `json:"durationSeconds,omitempty"`
	Settled         Settled            `json:"settled,omitzero"`
	Move            Move               `json:"move,omitzero"`
	BackOffs        map[string]BackOff `json:"bench,omitempty"`
	Failback        Failback           `json:"failback,omitzero"`
}

// Failback says when the VIP is due to return to a node, if that stays healthy.
type Failback struct {
	Node string      `json:"node"`
	At   metav1.Time `json:"at"`
}

// Settled is the node that the VIP was last rightly on. It tells a recovered node from an edited priority.
type Settled struct {
	Node string `json:"node"`
	// Policy is a digest of the priority and the spread group.
	Policy string `json:"policy"`
}

// Kind is a kind of move.
type Kind string

// The kinds of move.
const (
	Failover      Kind = "Failover"
	EarlyFailover Kind = "EarlyFailover"
	Handover      Kind = "Handover"
	// HandBack returns a Lease to its old holder when a handover cannot finish.
	HandBack Kind = "HandBack"
	// Release blanks the holder and opens the gate, leaving the election to kube-vip.
	Release Kind = "Release"
	// Takeover is a standby agent's own move, once the balancer has confirmed it. It is never in a Record.
	Takeover Kind = "Takeover"
	// Follow brings the Lease to the node on which an agent announces the VIP. It moves no VIP.
	Follow Kind = "Follow"
)

// Move is the latest move. It is under way for as long as the Lease's renewTime equals Stamp.
type Move struct {
	Kind   Kind             `json:"kind"`
	Reason placement.Reason `json:"reason"`
	From   string           `json:"from,omitempty"`
	To     string           `json:"to,omitempty"`
	// FromIdentity and FromIncarnation identify the displaced kube-vip.
	FromIdentity    string           `json:"fromIdentity,omitempty"`
	FromIncarnation string           `json:"fromIncarnation,omitempty"`
	Started         metav1.MicroTime `json:"started"`
	Stamp           metav1.MicroTime `json:"stamp"`
	// SwitchAt is when a handover's placeholder gives way to the target.
	SwitchAt metav1.MicroTime `json:"switchAt,omitzero"`
	// Careful handovers switch early enough to be undone before the old holder lets go.
	Careful bool `json:"careful,omitempty"`
	// Recovered is set on a failback.
	Recovered bool `json:"recovered,omitempty"`
}

// Cause is the Reason, or a few words where that would only say that another node is better.
func (m Move) Cause() string {
	switch {
	case m.Reason == placement.SpreadFuller:
		return "to even out its spread group"
	case m.Recovered:
		return m.To + " recovered"
	case m.Reason == placement.ManualMove:
		return "moved by hand"
	case m.Reason == placement.LowerPriority:
		return m.To + " comes earlier in the priority"
	}
	return string(m.Reason)
}

// Explanation is Cause, with the meaning of a Reason spelt out.
func (m Move) Explanation() string {
	if cause := m.Cause(); cause != string(m.Reason) || cause == "" {
		return cause
	}
	return fmt.Sprintf("%s: %s, %s", m.From, m.Reason, m.Reason.Meaning())
}

// BackOff keeps a node from one Lease. A restart of its kube-vip ends it.
type BackOff struct {
	Reason placement.Reason `json:"reason"`
	// Until is unset if only a restart helps.
	Until       metav1.Time `json:"until,omitzero"`
	Failures    int         `json:"failures,omitempty"`
	Incarnation string      `json:"incarnation,omitempty"`
}

// Duration is 30 s, doubled for each earlier failure up to about half an hour.
func (b BackOff) Duration() time.Duration {
	const first, mostDoublings = 30 * time.Second, 6
	return first << min(max(b.Failures-1, 0), mostDoublings)
}

// BackOffReasons are the reasons that a BackOff can have.
var BackOffReasons = []placement.Reason{placement.FailedPickup, placement.LeaseExpired, placement.StoppedCompeting}

// Read returns a Lease's record. A damaged one reads as none, and the next write replaces it.
func Read(lease *coordinationv1.Lease) Record {
	if r := decode[Record](lease.Annotations[Key]); r.IsValid() {
		return r
	}
	return Record{}
}

// IsValid refuses what no balancer writes. A tenant may be able to write the Lease.
func (r Record) IsValid() bool {
	move := r.Move
	nodes := []string{move.From, move.To, r.Settled.Node, r.Failback.Node}
	times := []time.Time{move.Started.Time, move.Stamp.Time, move.SwitchAt.Time, r.Failback.At.Time}
	for node, backOff := range r.BackOffs {
		if !slices.Contains(BackOffReasons, backOff.Reason) {
			return false
		}
		nodes, times = append(nodes, node), append(times, backOff.Until.Time)
	}
	isNoName := func(node string) bool { return node != "" && len(validation.IsDNS1123Subdomain(node)) > 0 }
	known := slices.Contains([]Kind{Failover, EarlyFailover, Handover, HandBack, Release, Follow}, move.Kind)
	return r.DurationSeconds >= 0 && (move == Move{} || known && (move.Reason == "" || move.Reason.Meaning() != "")) &&
		max(len(move.FromIdentity), len(move.FromIncarnation), len(r.Settled.Policy)) <= MaxHolder &&
		!slices.ContainsFunc(nodes, isNoName) && !slices.ContainsFunc(times, IsUnwritable)
}

// IsUnwritable reports whether a time lies where JSON cannot say it in every zone.
func IsUnwritable(t time.Time) bool { return !t.IsZero() && (t.Year() < 2 || t.Year() > 9998) }

// Fit returns the text of a Lease's record within MaxSize.
func Fit(lease *coordinationv1.Lease) string {
	if text := lease.Annotations[Key]; len(text) <= MaxSize {
		return text
	}
	if r := Read(lease); !r.Version.IsLater() {
		return r.Encode()
	}
	return fmt.Sprintf(`{"v":%d}`, formatVersion+1)
}

// Version is that of a stored format.
type Version int

// IsLater reports whether a later release wrote the format. It reads as empty, and must not be written.
func (v Version) IsLater() bool { return v > formatVersion }

// Encode returns the annotation's value. It leaves out the back-offs that do not fit.
func (r Record) Encode() string {
	r.Version = formatVersion
	text := encode(r)
	for len(text) > MaxSize && len(r.BackOffs) > 0 {
		nodes, all := slices.Sorted(maps.Keys(r.BackOffs)), r.BackOffs
		r.BackOffs = map[string]BackOff{}
		for _, node := range nodes[:len(nodes)/2] {
			r.BackOffs[node] = all[node]
		}
		text = encode(r)
	}
	return text
}

// Wrote reports whether the Lease's holder is still as the balancer wrote it, with no word from kube-vip since.
func (r Record) Wrote(lease *coordinationv1.Lease) bool {
	return r.Move.Kind != "" && r.Move.Stamp.Equal(lease.Spec.RenewTime)
}

// Placeholder returns the holder that stands in for target during a handover.
func Placeholder(target string) string { return placeholderPrefix + target }

// PlaceholderTarget returns the node that a placeholder names.
func PlaceholderTarget(holder string) (target string, isPlaceholder bool) {
	return strings.CutPrefix(holder, placeholderPrefix)
}

func decode[T Record | State | Report](text string) T {
	var value, none T
	var header struct{ V Version }
	if json.Unmarshal([]byte(text), &header) == nil && header.V.IsLater() {
		text = fmt.Sprintf(`{"v":%d}`, header.V)
	}
	if json.Unmarshal([]byte(text), &value) != nil {
		return none
	}
	return value
}

func encode[T Record | State | Report](value T) string {
	text, _ := json.Marshal(value) // these types hold nothing that can fail to encode
	return string(text)
}

// MicroTime rounds as the API server does, so that a stored time equals the one that was sent.
func MicroTime(t time.Time) metav1.MicroTime {
	return metav1.NewMicroTime(t.Truncate(time.Microsecond))
}
