package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

// replay plays a topic as a strict consumer would, and returns each living pod's UID and addresses.
func replay(histories map[string][]syncs.Record) (map[string]string, error) {
	living := map[string]string{}
	for name, records := range histories {
		var last syncs.Record
		for _, r := range records {
			alive := last.UID != "" && last.Status != "deleted"
			if r.Status == "created" && (alive || r.UID == last.UID || r.Sequence != 1) ||
				r.Status != "created" && (!alive || r.UID != last.UID || r.Sequence != last.Sequence+1) {
				return nil, fmt.Errorf("%s cannot follow %+v", r.Message.Value, last)
			}
			last = r
		}
		if last.Status != "deleted" {
			living[name] = last.UID + strings.TrimPrefix(podLine(last), last.Status)
		}
	}
	return living, nil
}

func (s *site) converges(pods []corev1.Pod) {
	s.Helper()
	want := map[string]string{}
	for _, pod := range pods {
		want[pod.Name] = strings.TrimSpace(string(pod.UID) + " " + pod.Status.PodIP)
	}
	s.Eventually(func() error {
		living, err := replay(s.kafka.Records(syncs.PodTopic))
		s.Must(err)
		return bedtest.Differs(want, living)
	})
}

func (s *site) produce(m *kgo.Record) {
	s.Helper()
	client := s.kafka.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	s.Must(client.ProduceSync(s.Context(), m).FirstErr())
}

func TestKillingTheBrokerAndTheSyncAmidAThousandChangesLosesNothing(t *testing.T) {
	// Alone, because every other test's sync would announce these pods too.
	s := &site{Site: syncs.NewSite(t)}
	s.kafka = s.StartKafka()
	sync := s.kafka.Sync().Run()
	connected := func() {
		s.MetricBecomes(sync.Product, 1, "sync_connected", "target", syncs.PodTopic)
	}
	connected()
	stop := func() { s.kafka.Close() }
	pods := s.Churn(map[int]func(){
		// The broker takes these, and says that it did not.
		100: func() {
			s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: 3})
		},
		200: stop, 300: s.kafka.Run, 400: connected,
		500: sync.Kill, 600: func() { sync.Run() }, 700: connected,
		900: stop,
	})
	s.kafka.Run()
	s.converges(pods)
	t.Logf("%d pods remain", len(pods))

	s.kafka.Wipe()
	s.kafka.Run()
	s.converges(pods)
}

func TestARestartSendsWhatChangedMeanwhileAndNothingElse(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"kept", "moved", "deleted", "replaced"} {
		s.StartPod(s.Pod(name, nil), "192.0.2.1")
	}
	s.Election("web").Hold("outsider")
	s.addVIP("web", "192.0.2.80", "")
	sync := s.kafka.Sync().Run()
	s.settle(sync)
	s.Must(sync.Stop())

	// None of these is for this cluster's sync to answer for.
	theirs := []byte(`{"version":1,"status":"created","uid":"1"}`)
	s.produce(&kgo.Record{Topic: syncs.PodTopic, Key: []byte("xos-pod"), Value: []byte("not JSON")})
	key := []byte(s.Namespace + "/theirs")
	s.produce(&kgo.Record{Topic: syncs.PodTopic, Key: key, Value: theirs, Headers: []kgo.RecordHeader{
		{Key: "ce_source", Value: []byte("/kube-vip-balancer/another")},
	}})
	s.settle(sync.Run())
	for _, name := range []string{"kept", "moved", "deleted", "replaced"} {
		s.podHistory(name, "created 192.0.2.1")
	}

	sync.Kill()
	s.SetAddresses("moved", "192.0.2.2")
	s.RemovePod("deleted")
	s.RemovePod("replaced")
	s.Create(s.Pod("replaced", nil), s.Pod("new", nil))
	s.settle(sync.Run())
	s.podHistory("kept", "created 192.0.2.1")
	s.podHistory("moved", "created 192.0.2.1", "updated 192.0.2.2")
	s.podHistory("deleted", "created 192.0.2.1", "deleted 192.0.2.1")
	s.podHistory("replaced", "created 192.0.2.1", "deleted 192.0.2.1", "created")
	s.podHistory("new", "created")
	s.podHistory("theirs", "created")
	s.vipHistory("web", "held >outsider Election/-")
}

func TestASendCountsOnlyOnceItIsAcknowledged(t *testing.T) {
	s := newSite(t)
	sync := s.kafka.Sync().Run()
	s.settle(sync)
	refusal := s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	s.Create(s.Pod("web", nil))
	sync.AwaitLog("TOPIC_AUTHORIZATION_FAILED")
	s.podHistory("web")
	refusal.Remove()
	s.podHistory("web", "created")
}

func TestNothingPilesUpWhileTheBrokerIsDown(t *testing.T) {
	s := newSite(t)
	sync := s.kafka.Sync().Run()
	s.settle(sync)
	s.kafka.Close()
	s.MetricBecomes(sync.Product, 0, "sync_connected")
	s.StartPods("brief", 20, func(int, *corev1.Pod) {})
	s.Must(bedtest.Differs(0, s.Metric(sync.Product, "sync_backlog")), sync.Probe(s.Context(), "/readyz"))
	s.RemovePods()
	s.kafka.Run()
	s.podHistory("marker-1", "created", "deleted")
}

func TestASendThatArrivesAfterItWasGivenUpIsPutRight(t *testing.T) {
	s := newSite(t)
	s.Create(s.Pod("web", nil))
	s.kafka.Sync().Run()
	late := s.podHistory("web", "created")[0].Message
	s.RemovePod("web")
	s.podHistory("web", "created", "deleted")
	s.produce(&kgo.Record{
		Topic: late.Topic, Partition: late.Partition, Key: late.Key, Value: late.Value, Headers: late.Headers,
	})
	records := s.podHistory("web", "created", "deleted", "created", "deleted")
	s.Must(bedtest.Differs(records[1].Header("ce_id"), records[3].Header("ce_id")))
}

func TestCompactionCostsNothingAndTombstonesLetItDropAKey(t *testing.T) {
	s := newSite(t)
	s.Must(s.kafka.CreateTopic(syncs.PodTopic, 1, map[string]string{"cleanup.policy": "compact"}))
	s.Create(s.Pod("kept", nil), s.Pod("gone", nil))
	sync := s.kafka.Sync("--tombstones").Run()
	s.settle(sync)
	s.SetAddresses("kept", "192.0.2.1")
	s.RemovePod("gone")
	s.podHistory("kept", "created", "updated 192.0.2.1")
	s.podHistory("gone", "created", "deleted", "tombstone")
	s.settle(sync)

	sync.Kill()
	s.kafka.Compact()
	s.settle(sync.Run())
	s.podHistory("kept", "updated 192.0.2.1")
	s.podHistory("gone", "tombstone")
	s.Must(bedtest.Differs("compact", *s.kafka.TopicInfo(syncs.VIPTopic).Configs["cleanup.policy"]))
}

func TestAKeyKeepsItsOrderWhenPartitionsAreAdded(t *testing.T) {
	s := newSite(t)
	const count = 10
	s.StartPods("web", count, func(int, *corev1.Pod) {})
	sync := s.kafka.Sync().Run()
	s.settle(sync)
	client := s.kafka.NewClient()
	defer client.Close()
	grow := kmsg.NewPtrCreatePartitionsRequest()
	grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: syncs.PodTopic, Count: 7}}
	_, err := grow.RequestWith(s.Context(), client)
	s.Must(err, bedtest.Differs(7, len(s.kafka.PartitionInfos(syncs.PodTopic))))

	s.settle(sync.Run())
	s.RemovePods()
	for i := range count {
		records := s.podHistory(fmt.Sprint("web-", i), "created "+syncs.Address(i), "deleted "+syncs.Address(i))
		s.Must(bedtest.Differs(records[0].Message.Partition, records[1].Message.Partition))
	}
	for i := range count {
		s.Create(s.Pod(fmt.Sprint("web-", i), nil))
		records := s.podHistory(fmt.Sprint("web-", i), "created "+syncs.Address(i), "deleted "+syncs.Address(i), "created")
		s.Must(bedtest.Differs(records[1].Message.Partition, records[2].Message.Partition))
	}
}

func TestOnlyTheElectedReplicaSends(t *testing.T) {
	s := newSite(t)
	leader := s.kafka.Sync("--leader-elect").Run()
	s.settle(leader)
	standby := s.kafka.Sync("--leader-elect").Run()
	s.settle(leader)
	s.Must(bedtest.Differs(0, s.Metric(standby.Product, "kafka_records_total")), leader.Stop())
	s.settle(standby)
	s.podHistory("marker-2", "created")
}

func TestAClusterDoesNotJoinAnothersCompactedTopic(t *testing.T) {
	s := newSite(t)
	s.Must(s.kafka.CreateTopic(syncs.PodTopic, 1, map[string]string{"cleanup.policy": "delete"}))
	s.Create(s.Pod("web", nil))
	s.addVIP("web", "192.0.2.80", "nowhere")
	s.kafka.Sync("--cluster-name=east").Run()
	s.podHistory("web", "created")
	s.vipHistory("web", "unheld > -/NoLease")

	// Compaction would keep only west's record of the VIP. Without compaction, sharing loses nothing.
	west := s.kafka.Sync("--cluster-name=west").Run()
	s.podHistory("web", "created", "created")
	west.AwaitLog("give each cluster topics of its own")
	s.vipHistory("web", "unheld > -/NoLease")
}
