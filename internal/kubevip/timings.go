package kubevip

import (
	"cmp"
	"time"
)

// Timings are the settings of kube-vip's leader election. Zero means unknown.
type Timings struct {
	Duration      time.Duration
	RenewDeadline time.Duration
	RetryPeriod   time.Duration
}

// MaxDuration caps a Lease's duration, and with it every other timing.
const MaxDuration = 10 * time.Minute

// kube-vip's defaults: from v1.1.0, and before.
var (
	currentDefaults = Timings{15 * time.Second, 10 * time.Second, 2 * time.Second}
	earlierDefaults = Timings{5 * time.Second, 3 * time.Second, time.Second}
)

// RenewalSlack is how late a renewal may be before it counts as missed.
const RenewalSlack = 300 * time.Millisecond

// InferTimings combines the operator's override, a kube-vip pod (or the zero Instance), and what a Lease has shown.
func InferTimings(override Timings, pod Instance, seen Timings) Timings {
	t := Timings{
		Duration:      cmp.Or(seen.Duration, pod.Stated.Duration),
		RenewDeadline: cmp.Or(override.RenewDeadline, pod.Stated.RenewDeadline),
		RetryPeriod:   cmp.Or(override.RetryPeriod, pod.Stated.RetryPeriod, seen.RetryPeriod),
	}
	defaults := currentDefaults
	if pod.versionIn(release{}, release{1, 1, 0}) || pod.Version == "" && t.Duration == earlierDefaults.Duration {
		defaults = earlierDefaults
	}
	t.Duration = min(cmp.Or(t.Duration, defaults.Duration), MaxDuration)
	// client-go refuses to run with either, so they are not those of the kube-vip that holds this Lease.
	if t.RenewDeadline >= t.Duration {
		t.RenewDeadline = 0
	}
	if t.RetryPeriod*6/5 >= t.Duration {
		t.RetryPeriod = 0
	}

	// A pod of known version that hides no setting uses its defaults for whatever it does not state.
	readable := pod.Version != "" && !pod.Opaque && t.Duration == cmp.Or(pod.Stated.Duration, defaults.Duration)
	untouched := t.Duration == defaults.Duration && cmp.Or(t.RetryPeriod, defaults.RetryPeriod) == defaults.RetryPeriod
	if readable || untouched {
		t.RetryPeriod = cmp.Or(t.RetryPeriod, defaults.RetryPeriod)
		t.RenewDeadline = cmp.Or(t.RenewDeadline, defaults.RenewDeadline)
	}
	t.RetryPeriod = cmp.Or(t.RetryPeriod, max(time.Second, t.Duration/5))
	// The least that client-go accepts. Too short a guess costs an overlap; too long a one would cost a gap.
	t.RenewDeadline = cmp.Or(t.RenewDeadline, t.RetryPeriod*6/5)
	t.RenewDeadline = min(t.RenewDeadline, t.Duration)
	return t
}

// LongestRetry is the longest that a candidate waits between two looks at a Lease: client-go adds up to 120% of jitter.
func (t Timings) LongestRetry() time.Duration { return t.RetryPeriod * 22 / 10 }

// PickupWindow is the longest that a live kube-vip takes to look at a Lease and act on it.
func (t Timings) PickupWindow() time.Duration {
	const slack = 500 * time.Millisecond
	return t.LongestRetry() + slack
}

// ReleaseDelay is how long after its last renewal a displaced holder keeps the address.
func (t Timings) ReleaseDelay() time.Duration { return t.RetryPeriod + t.RenewDeadline }

// RenewalWindow is the longest that a live holder goes without renewing.
func (t Timings) RenewalWindow() time.Duration { return t.RetryPeriod + RenewalSlack }
