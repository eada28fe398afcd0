package integration

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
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

	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	s.getsEvent("web", "Failover", "from n3 to n2")
	s.tookPath("web", "n3 n2")
}
