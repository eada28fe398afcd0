// Package nodecheck compares the agents' results, to find the nodes that fail a check which other nodes pass.
// It is pure: no I/O and no clock.
//
// A finding takes a witness for whom the same check works, so a fault that strikes all nodes leads to none. It then
// stands until the node passes again, whatever becomes of the witness.
package nodecheck

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const (
	// reportSkew is how long the other agents get to report that they have the same fault.
	reportSkew = time.Second
	// idleReportSkew is the same where one of them asks seldom.
	idleReportSkew = record.IdleNetworkCheckInterval + record.NetworkCheckPatience + reportSkew
	// witnessPoll is how often to look for a witness. A renewal makes one of an agent, and wakes nobody.
	witnessPoll = 500 * time.Millisecond
	// An agent first reports a miss about so long after the fault.
	networkLag, serviceLag = 450 * time.Millisecond, 900 * time.Millisecond
)

// Agent is one that is not lost.
type Agent struct {
	record.Checks
	// OnTime is set unless its results may be out of date.
	OnTime bool
}

// Facts are all that the findings depend on.
type Facts struct {
	Now time.Time
	// APITroubleAt is when the API server last failed us. Some reports may have been held up until then.
	APITroubleAt time.Time
	Agents       map[string]Agent
	// Standing are the findings so far.
	Standing map[string][]record.FailedCheck
}

// Judge remembers since when each check has been missing. The zero Judge is ready for use.
type Judge struct{ missingSince map[miss]time.Time }

// miss is an agent's word that a node does not reach a network or, without one, that it serves nothing.
type miss struct {
	reporter, node string
	network        record.Network
}

// hearing is one call of Findings.
type hearing struct {
	Facts
	missingBefore, missingSince map[miss]time.Time
	findings                    map[string][]record.FailedCheck
	lookAgain                   time.Time
}

// Findings returns the checks that each node fails, and when to call it again if nothing changes, or zero.
func (j *Judge) Findings(facts Facts) (findings map[string][]record.FailedCheck, lookAgain time.Time) {
	h := &hearing{
		Facts: facts, missingBefore: j.missingSince, missingSince: map[miss]time.Time{},
		findings: map[string][]record.FailedCheck{},
	}
	// The networks come first, since they explain a failure of both checks.
	h.judgeNetworks()
	h.judgeServices()
	j.missingSince = h.missingSince
	return h.findings, h.lookAgain
}

// standing returns the finding so far, if there is one.
func (h *hearing) standing(node string, reason placement.Reason, network record.Network) (record.FailedCheck, bool) {
	for _, failed := range h.Standing[node] {
		if failed.Reason == reason && failed.Network == network {
			return failed, true
		}
	}
	return record.FailedCheck{}, false
}

func (h *hearing) add(node string, failed record.FailedCheck) {
	h.findings[node] = append(h.findings[node], failed)
}

// isRipe notes a miss, and reports whether it has become a failure that the other agents have had time to match.
func (h *hearing) isRipe(m miss, result record.CheckResult, patience time.Duration) bool {
	if !result.Misses() {
		return false
	}
	since := cmp.Or(h.missingBefore[m], h.Now)
	h.missingSince[m] = since
	ripeAt := slices.MaxFunc([]time.Time{since, h.APITroubleAt}, time.Time.Compare).Add(patience)
	if h.Now.Before(ripeAt) {
		h.lookAgainAt(ripeAt)
		return false
	}
	return result == record.Fails
}

// began estimates when the fault behind a miss did.
func (h *hearing) began(m miss, lag time.Duration) metav1.MicroTime {
	return record.MicroTime(h.missingSince[m].Add(-lag))
}

func (h *hearing) awaitWitness() { h.lookAgainAt(h.Now.Add(witnessPoll)) }

func (h *hearing) lookAgainAt(at time.Time) {
	if h.lookAgain.IsZero() || at.Before(h.lookAgain) {
		h.lookAgain = at
	}
}
