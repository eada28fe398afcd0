package kafka

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

// expire drops all that the pod topic's first partition holds, as retention would.
func (s *site) expire() {
	s.Must(s.kafka.DeleteRecords(syncs.PodTopic, 0, s.kafka.PartitionInfo(syncs.PodTopic, 0).HighWatermark))
}

// awaitNextSecond parts what follows from what went before by Kubernetes' timestamps, which count whole seconds.
func (s *site) awaitNextSecond() {
	next := time.Now().Truncate(time.Second).Add(time.Second)
	s.Eventually(func() error { return bedtest.Equal("the next second", time.Now().After(next), true) })
}

// firstRecordIs is for a topic whose retention is so short that repeats soon follow a pod's first record.
func (s *site) firstRecordIs(pod, status string) syncs.Record {
	s.Helper()
	var records []syncs.Record
	s.Eventually(func() error {
		records = s.kafka.Records(syncs.PodTopic)[pod]
		return bedtest.Equal("a record of "+pod, len(records) > 0, true)
	})
	s.Must(bedtest.Differs(status, records[0].Status))
	return records[0]
}

func TestAPodWhoseRecordsHaveExpiredIsNotCreatedAgain(t *testing.T) {
	s := newSite(t)
	s.Must(s.kafka.CreateTopic(syncs.PodTopic, 1, nil))
	s.Create(s.Pod("web", nil))
	sync := s.kafka.Sync().Run()
	s.podHistory("web", "created")

	// A running sync remembers, also through an outage.
	s.expire()
	outage := s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	s.MetricBecomes(sync.Product, 0, "sync_connected")
	outage.Remove()
	s.settle(sync)
	s.Must(bedtest.Differs(2, s.podHistory("web", "updated")[0].Sequence))

	sync.Kill()
	s.expire()
	s.produce(&kgo.Record{Topic: syncs.PodTopic, Value: []byte("{}")})
	s.awaitNextSecond()
	s.Create(s.Pod("meanwhile", nil))
	sync.Run()
	s.podHistory("web", "updated")
	s.podHistory("meanwhile", "created")
	s.RemovePod("web")
	s.podHistory("web", "updated", "deleted")
}

func TestAnEmptiedTopicTellsOldPodsFromNewByItsRetention(t *testing.T) {
	const retention = 8 * time.Second
	s := newSite(t)
	s.Must(s.kafka.CreateTopic(syncs.PodTopic, 1, map[string]string{"retention.ms": fmt.Sprint(retention.Milliseconds())}))
	s.Create(s.Pod("old", nil))
	sync := s.kafka.Sync().Run()
	sent := s.firstRecordIs("old", "created").Message.Timestamp
	sync.Kill()
	s.Eventually(func() error { return bedtest.Equal("the record's expiry", time.Since(sent) > retention, true) })
	s.expire()

	s.Create(s.Pod("new", nil))
	sync.Run()
	s.firstRecordIs("old", "updated")
	s.firstRecordIs("new", "created")
}

func TestOneEmptiedPartitionHidesNoNewPod(t *testing.T) {
	s := newSite(t)
	s.Must(s.kafka.CreateTopic(syncs.PodTopic, 2, nil))
	s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	for partition := range int32(2) {
		s.produce(&kgo.Record{Topic: syncs.PodTopic, Partition: partition, Value: []byte("{}")})
	}
	s.expire()
	s.awaitNextSecond()
	s.Create(s.Pod("new", nil))
	s.kafka.Sync().Run()
	s.podHistory("new", "created")
}

func TestDeadPodsAgeOutOfTheTopicAndLivingOnesDoNot(t *testing.T) {
	s := newSite(t)
	s.Create(s.Pod("web", nil))
	s.kafka.Sync().Run()
	aged := s.podHistory("web", "created")[0].Message
	configs := s.kafka.TopicInfo(syncs.PodTopic).Configs
	s.Must(bedtest.Differs("compact,delete", *configs["cleanup.policy"]))
	s.Must(bedtest.Differs("2592000000", *configs["retention.ms"]))

	s.produce(&kgo.Record{
		Topic: aged.Topic, Partition: aged.Partition, Key: aged.Key, Value: aged.Value, Headers: aged.Headers,
		Timestamp: time.Now().Add(-16 * 24 * time.Hour),
	})
	s.Must(bedtest.Differs(2, s.podHistory("web", "created", "created", "updated")[2].Sequence))
}

func TestAnEmptyFetchIsNotTheEndOfTheLog(t *testing.T) {
	s := newSite(t)
	s.Must(s.kafka.CreateTopic(syncs.PodTopic, 1, nil))
	s.Create(s.Pod("web", nil))
	sync := s.kafka.Sync("--vip-topic=").Run()
	s.podHistory("web", "created")
	sync.Kill()

	end := s.kafka.PartitionInfo(syncs.PodTopic, 0).HighWatermark
	var answered atomic.Int32
	for range 3 {
		s.kafka.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			fetch := request.(*kmsg.FetchRequest)
			partition := kmsg.NewFetchResponseTopicPartition()
			partition.HighWatermark = end
			response := fetch.ResponseKind().(*kmsg.FetchResponse)
			response.Topics = []kmsg.FetchResponseTopic{{
				Topic: fetch.Topics[0].Topic, TopicID: fetch.Topics[0].TopicID,
				Partitions: []kmsg.FetchResponseTopicPartition{partition},
			}}
			answered.Add(1)
			return response, nil, true
		})
	}
	sync.Run()
	s.Eventually(func() error { return bedtest.Equal("the empty answers", answered.Load(), 3) })
	s.MetricBecomes(sync.Product, 1, "sync_connected")
	s.Create(s.Pod("later", nil))
	s.podHistory("later", "created")
	s.podHistory("web", "created")
}

// XOS's consumers parse every value as JSON, and act on the label xos_service of each created pod. They read
// neither the key nor kubernetesserviceinstance_id.
func TestXOSsConsumersActOncePerPod(t *testing.T) {
	s := newSite(t)
	pod := s.Pod("onos", nil)
	pod.Labels = map[string]string{"xos_service": "onos-cord"}
	s.Create(pod, s.Pod("unlabelled", nil))
	sync := s.kafka.Sync().Run()
	s.podHistory("onos", "created")
	s.SetAddresses("onos", "192.0.2.1")
	s.podHistory("onos", "created", "updated 192.0.2.1")
	s.settle(sync.Run())
	s.RemovePod("onos")
	s.podHistory("onos", "created", "updated 192.0.2.1", "deleted 192.0.2.1")

	var acted []any
	for _, records := range s.kafka.Records(syncs.PodTopic) {
		for _, r := range records {
			var value map[string]any
			s.Must(json.Unmarshal(r.Message.Value, &value))
			if service := value["labels"].(map[string]any)["xos_service"]; value["status"] == "created" && service != nil {
				acted = append(acted, service)
			}
		}
	}
	s.Must(bedtest.Differs([]any{"onos-cord"}, acted))
}
