package integration

import (
	"errors"
	"maps"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// failPod is for a test that wants the failover to be the balancer's. When the holder's pod fails, its kube-vip
// releases the Lease, and another that happens to look just then claims it before the balancer's write lands.
// The VIP ends on the same node, but by an election, which has no Event and is not counted as a failover.
func (s *site) failPod(service, holder string) {
	s.Helper()
	defer s.pauseKubeVipsBut(holder)()
	failedAt := time.Now()
	s.setReady(service+"-"+holder, false)
	s.Must(bed.Until(s.Context(), bedtest.Patience, func() error {
		record, err := s.Record(s.Context(), s.namespace, service)
		return errors.Join(err, bedtest.Equal("the balancer has begun a move", record.Move.Started.After(failedAt), true))
	}))
}

// failPod has no election to hold back where the agents announce.
func (s *agentSite) failPod(service, holder string) {
	s.Helper()
	if len(s.agents) == 0 {
		s.site.failPod(service, holder)
		return
	}
	s.setReady(service+"-"+holder, false)
}

// pauseKubeVipsBut holds back the requests of the other nodes' kube-vips, which go through at once on resume.
func (s *site) pauseKubeVipsBut(holder string) (resume func()) {
	others := maps.Clone(s.kubeVips)
	delete(others, holder)
	for _, kubeVip := range others {
		kubeVip.CutOff()
	}
	return func() {
		for _, kubeVip := range others {
			kubeVip.Reconnect()
		}
	}
}
