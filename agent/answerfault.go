package agent

import "time"

const (
	// answerPatience lets a link that is being rebuilt come back.
	answerPatience = time.Second
	// answerPause passes before the next try. The fault no longer shows once the VIPs have been taken away.
	answerPause = time.Minute
)

// answerFault decides when a failure to answer is reported, which has the balancer leave the VIPs to kube-vip.
type answerFault struct {
	failingSince, reportUntil time.Time
	cause                     string
}

// note takes in the present failure, or "", and returns the one to report.
func (f *answerFault) note(now time.Time, failure string) string {
	switch {
	case failure == "":
		f.failingSince = time.Time{}
	case f.failingSince.IsZero():
		f.failingSince = now
	case now.Sub(f.failingSince) >= answerPatience:
		f.cause, f.reportUntil = failure, now.Add(answerPause)
	}
	if now.Before(f.reportUntil) {
		return f.cause
	}
	return ""
}
