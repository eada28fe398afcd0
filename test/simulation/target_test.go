package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// deathNotice is how long a node may be off the network before a failover must pass it over.
const deathNotice = 2 * time.Second

// checkTarget holds a failover against what a probe of its target would have shown.
func (v *vip) checkTarget(written record.Record) {
	move := written.Move
	if !v.earlyFailover || move.Kind != record.Failover && move.Kind != record.EarlyFailover {
		return
	}
	target := v.nodeNamed(move.To)
	// Without a connection, the balancer's write may land long after it was decided.
	wasAway := slices.ContainsFunc(v.unattended, span{v.now - deathNotice, v.now}.touches)
	if target.dead == 0 || v.now-target.diedAt <= deathNotice || wasAway {
		return
	}
	for _, e := range v.electors {
		n := e.node
		_, backingOff := written.BackOffs[n.name]
		// A node that has had a fault may rightly still be passed over.
		if n.everFaulty || backingOff || !e.running || n.name == move.From {
			continue
		}
		if n.podReady() || v.policy == corev1.ServiceExternalTrafficPolicyCluster {
			v.violate("failover to a dead node", "%s went to %s, dead for %.1f s, although %s was able",
				v.name, target.name, (v.now - target.diedAt).Seconds(), n.name)
			return
		}
	}
}
