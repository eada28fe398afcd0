// Package kafka tests kafka-sync and inventory against a real API server and franz-go's broker, kfake. The sync runs
// under the ServiceAccount of its manifest. Each test has a namespace, a broker and a sync of its own.
package kafka

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

func TestMain(m *testing.M) { syncs.Main(m) }

type site struct {
	*syncs.Site
	kafka   *syncs.Kafka
	markers int
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{Site: syncs.NewSite(t)}
	s.kafka = s.StartKafka()
	return s
}

// history waits until a key has had just these records, and returns them.
func (s *site) history(topic, name string, line func(syncs.Record) string, want []string) (records []syncs.Record) {
	s.Helper()
	s.Eventually(func() error {
		records = s.kafka.Records(topic)[name]
		var got []string
		for _, r := range records {
			got = append(got, line(r))
		}
		return bedtest.Differs(want, got)
	})
	return records
}

// podHistory takes each record as its status, followed by its addresses.
func (s *site) podHistory(name string, want ...string) []syncs.Record {
	s.Helper()
	return s.history(syncs.PodTopic, name, podLine, want)
}

func podLine(r syncs.Record) string {
	words := []string{r.Status}
	for _, network := range r.NetInterfaces {
		words = append(words, network.Addresses...)
	}
	return strings.Join(words, " ")
}

// vipHistory takes each record as "status previous>holder move/reason", with the nodes' short names.
func (s *site) vipHistory(name string, want ...string) []syncs.Record {
	s.Helper()
	return s.history(syncs.VIPTopic, name, func(r syncs.Record) string {
		line := fmt.Sprintf("%s %s>%s %s/%s",
			r.Status, r.PreviousHolder, r.Holder, cmp.Or(r.Move, "-"), cmp.Or(r.Reason, "-"))
		return strings.ReplaceAll(line, "-"+s.Namespace, "")
	}, want)
}

func (s *site) addVIP(name, address, priority string) {
	s.Helper()
	s.Create(bed.ServiceSpec{Namespace: s.Namespace, Name: name, VIP: address, Priority: priority}.Object())
}

// settle returns once the sync has dealt with a pod and a VIP that are newer than everything else.
func (s *site) settle(sync *syncs.Sync) {
	s.Helper()
	s.MetricBecomes(sync.Product, 2, "sync_connected")
	s.markers++
	name := fmt.Sprint("marker-", s.markers)
	s.Create(s.Pod(name, nil))
	s.addVIP(name, syncs.Address(s.markers), "nowhere")
	s.podHistory(name, "created")
	s.vipHistory(name, "unheld > -/NoLease")
}
