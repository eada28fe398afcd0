package agent

import (
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

func TestTimeSpentFrozenIsNotHeldAgainstTheBalancer(t *testing.T) {
	for pace, wantStoodDown := range map[time.Duration]bool{record.HeartbeatPeriod: true, record.BalancerGrace: false} {
		l, start := newLoop(Config{}), time.Unix(1e9, 0)
		l.balancerBeat(start)
		for passed := time.Duration(0); passed <= record.BalancerGrace; passed += pace {
			l.awake(start.Add(passed))
			l.apiAnswered(start.Add(passed), true)
		}
		if got := l.agent.Next(start.Add(record.BalancerGrace)).StoodDown; got != wantStoodDown {
			t.Errorf("awake every %v: stood down is %t", pace, got)
		}
	}
}

func TestOnlyALastingFailureToAnswerIsReportedAndThenForAWhile(t *testing.T) {
	var fault answerFault
	for _, step := range []struct {
		at            time.Duration
		failure, want string
	}{
		{0, "blip", ""}, {answerPatience, "", ""},
		{2 * answerPatience, "no socket", ""}, {3 * answerPatience, "no socket", "no socket"},
		{answerPause, "", "no socket"}, {answerPause + 3*answerPatience, "", ""},
	} {
		if got := fault.note(time.Unix(1e9, 0).Add(step.at), step.failure); got != step.want {
			t.Errorf("at %v: got %q, want %q", step.at, got, step.want)
		}
	}
}
