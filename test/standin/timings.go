package standin

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Timings are kube-vip's leader election settings. kube-vip takes whole seconds.
type Timings struct {
	LeaseDuration time.Duration
	RenewDeadline time.Duration
	RetryPeriod   time.Duration
}

var (
	// DefaultTimings are kube-vip's defaults from v1.1.0.
	DefaultTimings = Timings{15 * time.Second, 10 * time.Second, 2 * time.Second}
	// FastTimings are kube-vip's defaults up to v1.0.4.
	FastTimings = Timings{5 * time.Second, 3 * time.Second, time.Second}
)

// ParseTimings reads "duration/deadline/retry" in seconds, such as "15/10/2".
func ParseTimings(text string) (Timings, error) {
	parts := strings.Split(text, "/")
	if len(parts) != 3 {
		return Timings{}, fmt.Errorf("timings %q: want duration/deadline/retry, such as 15/10/2", text)
	}
	var values [3]time.Duration
	for i, part := range parts {
		seconds, err := strconv.Atoi(part)
		if err != nil || seconds < 1 {
			return Timings{}, fmt.Errorf("timings %q: %q is not a positive number of seconds", text, part)
		}
		values[i] = time.Duration(seconds) * time.Second
	}
	timings := Timings{values[0], values[1], values[2]}
	return timings, timings.validate()
}

// validate holds client-go's conditions, so that they fail at the start and not at the first election.
func (t Timings) validate() error {
	if t.RetryPeriod <= 0 || t.LeaseDuration <= t.RenewDeadline || t.RenewDeadline <= t.RetryPeriod*12/10 {
		return fmt.Errorf("timings %s: want duration > deadline > 1.2 x retry > 0", t)
	}
	return nil
}

func (t Timings) String() string {
	return fmt.Sprintf("%g/%g/%g", t.LeaseDuration.Seconds(), t.RenewDeadline.Seconds(), t.RetryPeriod.Seconds())
}

// LongestLook is the longest that a live candidate goes without reading the Lease.
func (t Timings) LongestLook() time.Duration {
	return t.RetryPeriod * 22 / 10
}

// Env returns the timings as kube-vip's environment variables.
func (t Timings) Env() map[string]string {
	seconds := func(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }
	return map[string]string{
		"vip_leaseduration": seconds(t.LeaseDuration),
		"vip_renewdeadline": seconds(t.RenewDeadline),
		"vip_retryperiod":   seconds(t.RetryPeriod),
	}
}
