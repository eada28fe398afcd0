package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// asksNothing checks that the product makes no request for a while, other than those that except allows.
func (s *site) asksNothing(since time.Time, except func(bed.Request) bool) {
	s.Helper()
	s.Throughout(4*time.Second, func() error {
		for _, request := range s.requestsSince(since) {
			if !except(request) {
				return fmt.Errorf("the product asked: %v", request)
			}
		}
		return nil
	})
	s.Must(bedtest.Equal("the product's requests are audited", len(s.requestsSince(time.Time{})) > 0, true))
}

func isElection(request bed.Request) bool {
	return request.Namespace == bed.ProductNamespace && request.Name == "kube-vip-balancer"
}

func TestTheStandbyFinishesAHandoverAndARestartWritesNothing(t *testing.T) {
	s := ownSite(t)
	ctx := t.Context()
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2")
	s.startKubeVips(bed.KubeVIPSpec{Timings: slowTimings}, "n3")
	webhook := s.product(s.StartWebhook(ctx))
	first := s.product(s.StartBalancer(ctx, "--leader-elect"))
	s.MetricBecomes(first, 1, "leader")
	second := s.product(s.StartBalancer(ctx, "--leader-elect"))
	s.web(failback, "manual")
	s.MetricBecomes(second, 0, "leader")
	s.isAssigned("web", atRest)
	s.asksNothing(time.Now(), func(r bed.Request) bool { return isElection(r) || r.Resource == "events" })

	t.Log("a trial run beside the install does not open its gate")
	trial := s.product(s.StartBalancer(ctx, "--dry-run"))
	s.asksNothing(time.Now(), func(r bed.Request) bool { return isElection(r) || !r.IsWrite() })
	s.defaults(bed.ServiceSpec{Priority: "n1"}, "n1")
	s.Must(trial.Stop())

	s.annotate("web", priority, s.name("n2, n3"))
	s.Eventually(s.holderIs("web", "kube-vip-balancer:n2"))
	s.MetricBecomes(first, 1, "moves_total", "kind", "Handover", "reason", "LowerPriority")
	first.Kill()
	s.Must(s.holderIs("web", "kube-vip-balancer:n2")())
	begun := s.record("web").Move
	s.settlesOn("web", "n2")
	// The gate alone would bring the VIP there too, once the placeholder had run out.
	if finished := s.record("web").Move; !finished.Started.Equal(begun.Started) || !finished.Stamp.After(begun.Stamp) {
		t.Fatalf("the standby did not write the target of %+v: the record has %+v", begun, finished)
	}
	s.MetricBecomes(second, 1, "move_duration_seconds", "kind", "Handover")
	s.tookPath("web", "n3 n2")

	s.MetricBecomes(second, 1, "leader")
	s.failPod("web", "n2")
	s.settlesOn("web", "n3")
	s.MetricBecomes(second, 1, "move_duration_seconds", "kind", "Failover")
	s.setReady("web-n2", true)
	s.getsEvent("web", "FailbackHeld", "stays on n3")

	s.isAssigned("web", assigned{Holder: "n3", Standby: "n2", Preferred: "n2", Ready: true})
	s.Must(second.Stop())
	s.Must(bedtest.Equal("the leader's Lease is released", s.leaderLeaseHolder(), ""))
	restarted := time.Now()
	s.Must(first.Restart(ctx))
	s.MetricBecomes(first, 1, "leader")
	s.asksNothing(restarted, func(r bed.Request) bool { return isElection(r) || !r.IsWrite() || r.Resource == "events" })

	for _, product := range []*bed.Product{first, webhook} {
		s.Must(product.Probe(ctx, "/healthz"))
		s.Must(product.Stop())
		records, err := product.LogRecords()
		s.Must(err)
		s.Must(bedtest.Equal("logged", len(records) > 0, true))
	}
}

func (s *site) leaderLeaseHolder() string {
	own := *s
	own.namespace = bed.ProductNamespace
	return *own.lease("kube-vip-balancer").Spec.HolderIdentity
}

func TestADryRunOnlyReports(t *testing.T) {
	s := ownSite(t)
	s.addPods("web", "n1", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n1"})
	s.startKubeVips(bed.KubeVIPSpec{}, "n1")
	s.Eventually(s.isOn("web", "n1"))
	s.startKubeVips(bed.KubeVIPSpec{}, "n3")
	balancer := s.product(s.StartBalancer(t.Context(), "--dry-run"))
	s.getsEvent("web", "DryRun", "from n1 to n3")
	s.asksNothing(time.Time{}, func(r bed.Request) bool {
		return !r.IsWrite() || r.Resource == "events" || r.Namespace == bed.ProductNamespace
	})
	s.Must(bedtest.Equal("Events", len(s.notes("web", "DryRun")), 1))

	// The real thing needs no webhook to put it right.
	s.Must(balancer.Stop())
	s.product(s.StartBalancer(t.Context()))
	s.settlesOn("web", "n3")
	s.getsEvent("web", "Handover", "from n1 to n3")
}
