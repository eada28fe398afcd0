package agent

import (
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

var verdictNames = map[decide.Verdict]string{
	decide.Unheard: "unheard", decide.Alive: "alive", decide.Dead: "silent",
	decide.DeadWithoutWitness: "silent, and there is no witness",
}

// observe logs and counts how a plan differs from the last.
func (l *loop) observe(plan decide.Plan) {
	if plan.StoodDown != l.plan.StoodDown || l.steppedAt.IsZero() {
		message := "Following the balancer"
		if plan.StoodDown {
			message = "Standing down, because no balancer is at work: kube-vip is in charge"
		}
		l.Log.Info(message)
	}
	for name, report := range plan.Reports {
		if before := l.plan.Reports[name]; report.TookOver && (!before.TookOver || before.Term != report.Term) {
			l.Log.Info("Took over from a silent holder", "vipassignment", name, "witnessed", report.Witnessed)
			l.metrics.takeovers.Inc()
		}
	}
	if !slices.Equal(plan.Answer, l.plan.Answer) || !slices.Equal(plan.Fence, l.plan.Fence) {
		l.Log.Info("Addresses changed", "answering", len(plan.Answer), "fenced", len(plan.Fence))
		l.Log.V(1).Info("Addresses", "answering", plan.Answer, "fenced", plan.Fence)
	}
	l.metrics.answering.Set(float64(len(plan.Answer)))
	l.metrics.fenced.Set(float64(len(plan.Fence)))
	l.metrics.stoodDown.Set(oneIf(plan.StoodDown))
}
