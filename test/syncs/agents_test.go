package syncs

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// heartbeat renews the balancer's heartbeat while the flag that it returns is set.
func (s *Site) heartbeat() *atomic.Bool {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: bed.AgentNamespace, Name: record.HeartbeatLease},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	}
	s.Create(lease)
	beating := &atomic.Bool{}
	beating.Store(true)
	go wait.UntilWithContext(s.Context(), func(ctx context.Context) {
		if beating.Load() {
			lease.Spec.RenewTime = new(metav1.NowMicro())
			_ = s.Client.Update(ctx, lease) // the balancer, too, just tries again
		}
	}, record.HeartbeatPeriod/4)
	return beating
}

// The Lease never leaves the first node, so whatever else is published comes from the VIPAssignment.
func TestBothFollowTheAgentsForAsLongAsTheProductRuns(t *testing.T) {
	bedtest.Program(t, "consul")
	const address = "192.0.2.81"
	s := NewSite(t)
	first, second := s.Node(bed.NodeSpec{Name: "first"}).Name, s.Node(bed.NodeSpec{Name: "second"}).Name
	service := bed.ServiceSpec{
		Namespace: s.Namespace, Name: "web", VIP: address, Priority: "*",
		Annotations: map[string]string{"SERVICE_80_NAME": "web"},
	}.Object()
	assignment := &v1alpha1.VIPAssignment{ObjectMeta: metav1.ObjectMeta{Name: address}, Spec: v1alpha1.VIPAssignmentSpec{
		Addresses: []string{address}, Services: []v1alpha1.ServiceReference{}, Holder: first, AnnouncedBy: v1alpha1.Agent,
	}}
	s.Create(service, assignment)
	s.Cleanup(func() {
		s.Must(s.Client.Delete(context.Background(), service), s.Client.Delete(context.Background(), assignment))
	})
	s.SetIngress("web", corev1.LoadBalancerIngress{IP: address})
	s.Election("web").Hold(first)
	beating, link := s.heartbeat(), s.NewAPILink()
	consul, kafka := s.StartConsul(), s.StartKafka()
	consul.Sync().Run()
	kafka.Sync(link.Flag).Run()
	shown := func(holders ...string) (records []Record) {
		t.Helper()
		s.Eventually(func() error {
			instances, err := consul.Instances("web")
			if err != nil || len(instances) != 1 {
				return fmt.Errorf("%d instances: %w", len(instances), err)
			}
			var got []string
			records = kafka.Records(VIPTopic)["web"]
			for _, r := range records {
				got = append(got, r.Holder)
			}
			return errors.Join(bedtest.Differs(holders, got),
				bedtest.Equal("Consul's holder", instances[0].Service.Meta["vip-holder"], holders[len(holders)-1]))
		})
		return records
	}
	shown(first)

	assignment.Spec.Holder, assignment.Spec.FormerHolder = second, first
	assignment.Status.Moves = []v1alpha1.Move{
		{Time: metav1.Now(), From: first, To: second, Kind: "Takeover", Reason: "NodeSilent"},
	}
	s.Must(s.Client.Update(s.Context(), assignment))
	r := shown(first, second)[1]
	s.Must(bedtest.Differs([]string{first, "Takeover", "NodeSilent"}, []string{r.PreviousHolder, r.Move, r.Reason}))

	// A sync that is cut off hears no heartbeat either.
	link.Lock()
	err := bed.Sleep(s.Context(), record.AgentGrace+record.HeartbeatPeriod)
	link.Unlock()
	s.Must(err)
	shown(first, second)

	beating.Store(false)
	shown(first, second, first)
	beating.Store(true)
	shown(first, second, first, second)
}
