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
