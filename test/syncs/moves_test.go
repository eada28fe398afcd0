package syncs

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

func TestMain(m *testing.M) { Main(m) }

// pair is two nodes with stand-ins for kube-vip, and the real balancer, which prefers the first for the Service "web".
type pair struct {
	*Site
	first, second *bed.Node
	segment       *standin.Segment
}

const pairsVIP = "192.0.2.80"

func newPair(t testing.TB, globalElection bool) pair {
	s := NewSite(t)
	p := pair{s, s.Node(bed.NodeSpec{Name: "first"}), s.Node(bed.NodeSpec{Name: "second"}), &standin.Segment{}}
	spec := bed.KubeVIPSpec{
		Namespace: s.Namespace, GlobalElection: globalElection,
		Timings: standin.Timings{LeaseDuration: 12 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: time.Second},
	}
	service := bed.ServiceSpec{
		Namespace: s.Namespace, Name: "web", VIP: pairsVIP, Priority: p.first.Name + "," + p.second.Name,
		Annotations: map[string]string{"SERVICE_80_NAME": "web", "kubeVipBalanceFailback": "immediate"},
	}.Object()
	s.Create(service)
	s.Cleanup(func() { s.Must(s.Client.Delete(context.Background(), &corev1.Service{ObjectMeta: s.Meta("web")})) })
	p.serveFrom(p.first)
	for _, node := range []*bed.Node{p.first, p.second} {
		_, err := node.StartKubeVIP(s.Context(), p.segment, spec)
		s.Must(err)
	}
	balancer, err := s.StartBalancer(s.Context())
	s.Must(err)
	s.Cleanup(balancer.Kill)
	return p
}

func (p pair) serveFrom(nodes ...*bed.Node) {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	p.Must(p.SetEndpoints(p.Context(), p.Namespace, "web", names...))
}

// startSyncs returns a function that waits until both show a holder, and returns Kafka's record.
func (p pair) startSyncs() func(holder *bed.Node) Record {
	consul, kafka := p.StartConsul(), p.StartKafka()
	consul.Sync().Run()
	kafka.Sync().Run()
	return func(holder *bed.Node) (last Record) {
		p.Helper()
		p.Eventually(func() error {
			instances, err := consul.Instances("web")
			records := kafka.Records(VIPTopic)["web"]
			if err != nil || len(instances) != 1 || len(records) == 0 {
				return fmt.Errorf("%d instances and %d records: %w", len(instances), len(records), err)
			}
			last = records[len(records)-1]
			return bedtest.Differs([]string{holder.Name, holder.Name, "passing"},
				[]string{last.Holder, instances[0].Service.Meta["vip-holder"], instances[0].Checks.AggregatedStatus()})
		})
		return last
	}
}

func TestTheBalancersMovesShowInBoth(t *testing.T) {
	bedtest.Program(t, "consul")
	p := newPair(t, false)
	shown := p.startSyncs()
	shown(p.first)
	p.serveFrom(p.first, p.second)

	p.Must(p.first.Update(p.Context(), func(node *corev1.Node) { node.Spec.Unschedulable = true }))
	r := shown(p.second)
	p.Must(bedtest.Differs([]string{p.first.Name, "Handover", "NodeCordoned"},
		[]string{r.PreviousHolder, r.Move, r.Reason}))

	p.Must(p.second.SetReady(p.Context(), false))
	r = shown(p.first)
	p.Must(bedtest.Differs([]string{p.second.Name, "Failover", "NodeNotReady"},
		[]string{r.PreviousHolder, r.Move, r.Reason}))
}
