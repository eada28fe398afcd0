package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	requestTimeout = 15 * time.Second
	cleanupPolicy  = "cleanup.policy"
	retentionTime  = "retention.ms"
	retentionBytes = "retention.bytes"
	// Until then compaction leaves a `created` for a slow consumer to find, even if an update has followed it.
	compactionLag = 7 * 24 * time.Hour
	// podRetention is how long a dead pod stays in a topic that we create.
	podRetention = 30 * 24 * time.Hour
)

// topic is one topic on one connection.
type topic struct {
	client *kgo.Client
	name   string
}

// layout says where a topic's partitions are, and which offsets they hold.
type layout struct {
	kadm.TopicDetail
	starts, ends map[int32]kadm.ListedOffset
}

func (t topic) locate(ctx context.Context) (layout, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	admin := kadm.NewClient(t.client)
	details, err := admin.ListTopics(ctx, t.name)
	if err := cmp.Or(err, details.Error()); err != nil {
		return layout{}, err
	}
	starts, startsErr := admin.ListStartOffsets(ctx, t.name)
	ends, endsErr := admin.ListEndOffsets(ctx, t.name)
	l := layout{details[t.name], starts[t.name], ends[t.name]}
	err = cmp.Or(startsErr, endsErr, starts.Error(), ends.Error())
	if count := len(l.Partitions); err == nil && (count == 0 || len(l.starts) != count || len(l.ends) != count) {
		err = errors.New("the broker's answer left partitions out")
	}
	return l, err
}

// create makes the topic compacted, with the broker's default number of partitions and replicas. With a retention,
// keys that are no longer written age out of it too.
func (t topic) create(ctx context.Context, retention time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	inMillis := func(d time.Duration) *string { return new(strconv.FormatInt(d.Milliseconds(), 10)) }
	configs := map[string]*string{cleanupPolicy: new("compact"), "min.compaction.lag.ms": inMillis(compactionLag)}
	if retention > 0 {
		configs[cleanupPolicy], configs[retentionTime] = new("compact,delete"), inMillis(retention)
	}
	_, err := kadm.NewClient(t.client).CreateTopic(ctx, -1, -1, configs, t.name)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

// checkCreate asks whether the broker would create the topic, and creates nothing.
func (t topic) checkCreate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answers, err := kadm.NewClient(t.client).ValidateCreateTopics(ctx, -1, -1, nil, t.name)
	return cmp.Or(err, answers.Error())
}

// cleanup reads the topic's config. The account need not be allowed to.
func (t topic) cleanup(ctx context.Context) (cleanup, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := kadm.NewClient(t.client).DescribeTopicConfigs(ctx, t.name)
	ours, _ := described.On(t.name, nil)
	err = cmp.Or(err, ours.Err)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return cleanup{hidden: true}, nil
	}
	configs := map[string]string{}
	for _, config := range ours.Configs {
		configs[config.Key] = config.MaybeValue()
	}
	return readCleanup(configs), err
}

// fetch returns some of a partition's messages from an offset on, and a later offset to go on from. It makes plain
// requests, because a consumer does not tell of offsets whose records have been compacted away.
func (t topic) fetch(ctx context.Context, l layout, index int32, offset int64) ([]*kgo.Record, int64, error) {
	const fetchBytes, pause = 1 << 20, 100 * time.Millisecond
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, fetchBytes
	r := kmsg.NewPtrFetchRequest()
	r.MaxBytes, r.SessionEpoch = fetchBytes, -1
	r.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: l.ID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	options := kgo.ProcessFetchPartitionOpts{Topic: t.name, Partition: index, Offset: offset}
	var fetched kgo.FetchPartition
	next := offset
	// A broker may answer with nothing before the end of the log, for instance under a quota.
	err := wait.PollUntilContextTimeout(ctx, pause, requestTimeout, true, func(ctx context.Context) (bool, error) {
		response, err := r.RequestWith(ctx, t.client.Broker(int(l.Partitions[index].Leader)))
		if err != nil {
			return false, err
		}
		if len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1 {
			fetched, next = kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		}
		return next > offset, cmp.Or(kerr.ErrorForCode(response.ErrorCode), fetched.Err)
	})
	return fetched.Records, next, wrap(fmt.Sprintf("partition %d, from offset %d", index, offset), err)
}
