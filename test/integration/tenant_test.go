package integration

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func TestHundredsOfServicesOnOneAddressDoNotHoldUpAnotherNamespace(t *testing.T) {
	s := ownSite(t)
	ctx := t.Context()
	tenant, err := s.AddNamespace(ctx, "tenant")
	s.Must(err)
	sharer := func(i int) bed.ServiceSpec {
		return bed.ServiceSpec{
			Namespace: tenant, Name: fmt.Sprint("sharer-", i), VIP: "198.19.2.1", Priority: "*",
			Annotations: pairs(spread, "all"),
		}
	}
	const sharers = 300
	for i := range sharers {
		_, err := s.AddService(ctx, sharer(i))
		s.Must(err)
	}
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2", "n3")
	s.product(s.StartWebhook(ctx))
	s.product(s.StartBalancer(ctx))

	// Each change asks for a new plan of the whole group, in the balancer and in the webhook. What becomes of the
	// tenant's own requests does not matter here.
	busy, stop := context.WithCancel(ctx)
	var tenantWrites sync.WaitGroup
	defer tenantWrites.Wait()
	defer stop()
	tenantWrites.Go(func() {
		for turn := 0; bed.Sleep(busy, 100*time.Millisecond) == nil; turn++ {
			_ = s.SetEndpoints(busy, tenant, sharer(0).Name, s.name(fmt.Sprint("n", 1+turn%3)))
			_ = s.Client.Create(busy, sharer(sharers).Object(), client.DryRunAll)
		}
	})

	s.web()
	var creates errgroup.Group
	for i := range 15 {
		service := s.object(bed.ServiceSpec{Name: fmt.Sprint("new-", i), Priority: "n1"})
		creates.Go(func() error {
			if err := s.Client.Create(ctx, service); err != nil {
				return err
			}
			// A defaulter that times out is passed over, so only its work shows that it answered.
			return bedtest.Equal("vipHost of "+service.Name, s.short(service.Annotations[vipHost]), "n1")
		})
	}
	s.Must(creates.Wait())

	s.failPod("web", "n3")
	s.settlesOn("web", "n2")
	s.getsEvent("web", "Failover", "from n3 to n2")
	s.tookPath("web", "n3 n2")
}

func TestAServiceWithThousandsOfAddressesGetsOneEvent(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	service := s.object(bed.ServiceSpec{Priority: "n1"})
	service.Annotations["kube-vip.io/loadbalancerIPs"] = strings.Repeat("1.1.1.1,", 32_000)
	s.Must(s.Client.Create(t.Context(), service))
	s.getsEvent("web", "OverLimit", "up to 32 addresses")
	s.annotate("web", failback, "manual")
	s.Throughout(time.Second, func() error { return bedtest.Equal("Events", len(s.notes("web", "OverLimit")), 1) })
}

func TestALeaseThatExpiresAgainAndAgainBenchesNoNodeForAnotherNamespace(t *testing.T) {
	s := sharedSite(t)
	s.web()
	tenant := newSite(t, common.Bed)
	tenant.suffix = s.suffix
	// kube-vip leaves a Service without pods alone, so its Lease is the tenant's to write.
	tenant.addService(bed.ServiceSpec{Priority: "n3, n2, n1"})
	turn := 0
	flip := func() {
		lease := tenant.lease("kubevip-web")
		lease.Namespace, lease.Name = tenant.namespace, "kubevip-web"
		turn++
		lease.Spec = coordinationv1.LeaseSpec{
			HolderIdentity: new(s.name(fmt.Sprint("n", 2+turn%2))), LeaseDurationSeconds: new(int32(1)),
			RenewTime: new(metav1.NowMicro()),
		}
		if lease.UID == "" {
			_ = s.Client.Create(t.Context(), lease)
		} else {
			_ = s.Client.Update(t.Context(), lease)
		}
	}
	for range 5 {
		flip()
		s.Throughout(1500*time.Millisecond, s.isOn("web", "n3"))
	}
	flip()
	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	s.tookPath("web", "n3 n2")
}

func TestControlCharactersInALeaseOrAServiceStayText(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	const raw = "\x1b\x7f\u009b\u202e"
	s.Must(s.nodes["n1"].AddKubeVIPPod(t.Context(), bed.KubeVIPSpec{Namespace: s.namespace}))
	s.Must(s.claimAs("kubevip-web", "host"+raw))
	s.addService(bed.ServiceSpec{Priority: "n1", VIP: "198.19.4.1" + raw})
	s.getsEvent("web", "ForeignHolder", `host\x1b`)
	texts := append(s.notes("web", "ForeignHolder"), common.balancer.Logs(), common.webhook.Logs())
	for _, line := range []string{"status", "status -o json", "status -o yaml", "explain web", "explain web -o yaml"} {
		texts = append(texts, s.run(line+" -n "+s.namespace, 0, "web").text())
	}
	for _, text := range texts {
		if at := strings.IndexAny(text, raw); at >= 0 {
			t.Errorf("raw in %q", text[max(0, at-80):at+1])
		}
	}
}
