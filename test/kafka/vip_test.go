package kafka

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

// story follows one VIP.
type story struct {
	*site
	*syncs.Election
	sync     *syncs.Sync
	one, two string
	expected []string
}

func newStory(t *testing.T) *story {
	s := &story{site: newSite(t)}
	s.one, s.two = s.Node(bed.NodeSpec{Name: "one"}).Name, s.Node(bed.NodeSpec{Name: "two"}).Name
	s.Election = s.site.Election("web")
	s.sync = s.kafka.Sync()
	return s
}

// next waits for more records, or checks that there are none.
func (s *story) next(lines ...string) []syncs.Record {
	s.Helper()
	if len(lines) == 0 {
		s.settle(s.sync)
	}
	s.expected = append(s.expected, lines...)
	return s.vipHistory("web", s.expected...)
}

func TestAVIPsRecordsSayWhoHoldsItWhoDidAndWhy(t *testing.T) {
	s := newStory(t)
	s.sync.Run()
	s.addVIP("web", "192.0.2.80", s.one)
	s.next("unheld > -/NoLease")
	s.Hold(s.one)
	s.next("held >one Election/-")

	handover := record.Move{Kind: record.Handover, Reason: placement.NodeCordoned, From: s.one, To: s.two}
	s.Steer(record.Placeholder(s.two), handover)
	s.next()
	s.Steer(s.two, handover)
	s.next()
	s.Hold(s.two)
	s.next("held one>two Handover/NodeCordoned")

	s.Steer(s.one, record.Move{Kind: record.Failover, Reason: placement.NoReadyEndpoint, From: s.two, To: s.one})
	s.next("unheld two> Failover/NoReadyEndpoint")
	s.Hold(s.one)
	s.next("held two>one Failover/NoReadyEndpoint")
	s.Release()
	s.next("unheld one> -/LeaseReleased")
	s.Hold(s.two)
	s.next("held one>two Election/LeaseReleased")

	// The failover to this node is still in the Lease's record, and has nothing to do with this.
	s.Release()
	s.next("unheld two> -/LeaseReleased")
	s.Skew = time.Hour
	s.Hold(s.one)
	s.next("held two>one Election/LeaseReleased")

	s.SetIngress("web", corev1.LoadBalancerIngress{IP: "192.0.2.80"}, corev1.LoadBalancerIngress{IP: "2001:db8::80"})
	records := s.next("held two>one Election/LeaseReleased")
	s.Must(bedtest.Differs([]string{"192.0.2.80", "2001:db8::80"}, records[len(records)-1].Addresses))
	s.Must(s.Client.Delete(s.Context(), &corev1.Service{ObjectMeta: s.Meta("web")}))
	s.next("deleted one> -/-")
}

func TestNoDeletionOfAServiceIsMissed(t *testing.T) {
	const count = 30
	s := newSite(t)
	for i := range count {
		s.addVIP(fmt.Sprint("web-", i), syncs.Address(100+i), "nowhere")
	}
	sync := s.kafka.Sync().Run()
	s.settle(sync)
	// A sync looks at a Service again when it reads its own record back. After a restart that is over.
	s.settle(sync.Run())
	for i := range count {
		name := fmt.Sprint("web-", i)
		s.Must(s.Client.Delete(s.Context(), &corev1.Service{ObjectMeta: s.Meta(name)}))
		s.vipHistory(name, "unheld > -/NoLease", "deleted > -/-")
	}
}

func TestALeaseThatNobodyRenewsIsHeldByNobodyWhateverTheClocksSay(t *testing.T) {
	s := newStory(t)
	s.Skew, s.Seconds = -time.Hour, 5
	s.addVIP("web", "192.0.2.80", "")
	s.Hold(s.one)
	s.sync.Run()
	s.next("held >one Election/-")
	s.sync.Run()
	s.next()

	s.Die()
	s.next("unheld one> -/LeaseExpired")
	s.sync.Run()
	s.next()
	// The holder and everything but the time are as they were, so this is a plain renewal.
	s.Hold(s.one)
	s.next("held one>one Election/LeaseExpired")
}

func TestASyncThatIsCutOffDoesNotTakeEveryHolderForDead(t *testing.T) {
	s := newStory(t)
	link := s.NewAPILink()
	s.sync, s.Seconds = s.kafka.Sync(link.Flag).Run(), 5
	s.Hold(s.one)
	s.addVIP("web", "192.0.2.80", "")
	s.next("held >one Election/-")

	link.Lock()
	err := bed.Sleep(s.Context(), 12*time.Second) // the Lease's duration, and the time that a request gets
	link.Unlock()
	s.Must(err)
	s.next()
}

func TestATenantsLeaseCannotInflateARecord(t *testing.T) {
	s := newStory(t)
	s.addVIP("web", "192.0.2.80", s.one)
	s.Steer(s.one, record.Move{Kind: record.Failover, Reason: placement.Reason(strings.Repeat("x", 200<<10)), To: s.one})
	s.sync.Run()
	// A record with a reason that no balancer writes reads as none.
	s.next("held >one Election/-")
}

func TestAnotherLoadBalancersAddressIsNoVIP(t *testing.T) {
	s := newStory(t)
	s.addVIP("web", "", "")
	s.SetIngress("web", corev1.LoadBalancerIngress{IP: "192.0.2.80"})
	s.sync.Run()
	s.next()
}
