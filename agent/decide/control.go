package decide

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// control is what the agent knows of the API server and the balancer.
type control struct {
	apiAnswers bool
	// countedUntil is the end of the time that withoutBalancer covers.
	countedUntil, lastBeat time.Time
	// withoutBalancer counts only time in which the API server answered, and only a heartbeat resets it.
	withoutBalancer time.Duration
}

// BalancerBeat takes in a renewal of the balancer's heartbeat.
func (a *Agent) BalancerBeat(now time.Time) {
	a.control.withoutBalancer, a.control.countedUntil, a.control.lastBeat = 0, now, now
}

// APIAnswered takes in the result of an attempt to renew the agent's own Lease.
func (a *Agent) APIAnswered(now time.Time, answered bool) {
	c := &a.control
	if answered && c.apiAnswers {
		c.withoutBalancer = min(c.withoutBalancer+now.Sub(c.countedUntil), record.BalancerGrace)
	}
	c.apiAnswers, c.countedUntil = answered, now
}

func (c control) stoodDown() bool { return c.withoutBalancer >= record.BalancerGrace }

// balancerIsLate has even an idle agent ask the API server often, so that it stands down in time.
func (c control) balancerIsLate(now time.Time) bool {
	return !c.stoodDown() && !now.Before(c.lateAt())
}

func (c control) lateAt() time.Time { return c.lastBeat.Add(2 * record.HeartbeatPeriod) }
