package kafka

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

const day, held = 24 * time.Hour, "held >outsider Election/-"

var bothTopics = []string{syncs.PodTopic, syncs.VIPTopic}

func retention(age time.Duration) map[string]string {
	return map[string]string{"retention.ms": fmt.Sprint(age.Milliseconds())}
}

// stable is a pod and a VIP, both named web, that never change.
type stable struct {
	*site
	pod, vip syncs.Record
}

func newStable(s *site, configs map[string]string) stable {
	for _, topic := range bothTopics {
		s.Must(s.kafka.CreateTopic(topic, 1, configs))
	}
	s.Create(s.Pod("web", nil))
	s.Election("web").Hold("outsider")
	s.addVIP("web", "192.0.2.80", "")
	s.kafka.Sync().Run()
	return stable{s, s.podHistory("web", "created")[0], s.vipHistory("web", held)[0]}
}

// age makes the last record of both look old, by writing a copy with an earlier time.
func (s stable) age(by time.Duration) {
	for _, m := range []*kgo.Record{s.pod.Message, s.vip.Message} {
		s.produce(&kgo.Record{Topic: m.Topic, Key: m.Key, Value: m.Value, Headers: m.Headers, Timestamp: time.Now().Add(-by)})
	}
}

// areRepeatedAfterAging wants the VIP's record to be the same event, lest a consumer count another move.
func (s stable) areRepeatedAfterAging() {
	s.Helper()
	repeat := s.vipHistory("web", held, held, held)[2]
	s.Must(
		bedtest.Differs(string(s.vip.Message.Value), string(repeat.Message.Value)),
		bedtest.Differs(s.vip.Message.Headers, repeat.Message.Headers),
	)
	s.podHistory("web", "created", "created", "updated")
}

func TestWhatIsAliveIsRepeatedBeforeItsRecordExpires(t *testing.T) {
	for name, age := range map[string]time.Duration{"a week": 7 * day, "half an hour": 30 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			s := newStable(newSite(t), retention(age))
			s.age(age * 6 / 10)
			s.areRepeatedAfterAging()
		})
	}
}

func TestWhatIsAliveIsRepeatedIfTheRetentionMayNotBeRead(t *testing.T) {
	site := newSite(t)
	site.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	s := newStable(site, retention(7*day))
	s.age(day)
	s.areRepeatedAfterAging()
}

func TestARetentionThatIsShortenedIsNoticed(t *testing.T) {
	s := newStable(newSite(t), retention(30*day))
	s.age(4 * day)
	client := s.kafka.NewClient()
	defer client.Close()
	week := kadm.AlterConfig{Name: "retention.ms", Value: new(fmt.Sprint((7 * day).Milliseconds()))}
	_, err := kadm.NewClient(client).AlterTopicConfigs(s.Context(), []kadm.AlterConfig{week}, bothTopics...)
	s.Must(err)
	s.areRepeatedAfterAging()
}

func TestWhatIsAliveIsRepeatedBeforeATopicsSizePushesItOut(t *testing.T) {
	const limit = 1 << 20
	s := newStable(newSite(t), map[string]string{"retention.ms": "-1", "retention.bytes": fmt.Sprint(limit)})
	for _, topic := range bothTopics {
		s.produce(&kgo.Record{Topic: topic, Key: []byte("filler"), Value: make([]byte, limit*6/10)})
	}
	s.vipHistory("web", held, held)
	s.podHistory("web", "created", "updated")
}

func TestARecordThatIsDroppedAllTheSameIsSentAgain(t *testing.T) {
	s := newStable(newSite(t), retention(7*day))
	for _, topic := range bothTopics {
		s.Must(s.kafka.DeleteRecords(topic, 0, s.kafka.PartitionInfo(topic, 0).HighWatermark))
	}
	s.vipHistory("web", held)
	s.podHistory("web", "updated")
}
