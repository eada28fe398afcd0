package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"k8s.io/utils/ptr"
)

const (
	requestTimeout = 15 * time.Second
	cleanupPolicy  = "cleanup.policy"
	// Until then compaction leaves a `created` for a slow consumer to find, even if an update has followed it.
	compactionLag = 7 * 24 * time.Hour

	// What ListOffsets takes in place of a time.
	logEnd, logStart = -1, -2
)

// topic is one topic on one connection. It is read with plain requests, because a consumer cannot tell when it
// has reached the end of a log whose last records have been compacted away.
type topic struct {
	client *kgo.Client
	name   string
}

// layout says where a topic's partitions are.
type layout struct {
	id      [16]byte
	leaders []int32 // by partition
}

func request[Response kmsg.Response](ctx context.Context, to kmsg.Requestor, r kmsg.Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := to.Request(ctx, r)
	typed, _ := response.(Response)
	return typed, err
}

var errNoAnswer = errors.New("the broker's answer left the topic out")

func (t topic) locate(ctx context.Context) (layout, error) {
	r := kmsg.NewPtrMetadataRequest()
	r.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.name}}
	response, err := request[*kmsg.MetadataResponse](ctx, t.client, r)
	if err != nil {
		return layout{}, err
	}
	if len(response.Topics) != 1 {
		return layout{}, errNoAnswer
	}
	found := response.Topics[0]
	if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
		return layout{}, err
	}
	if len(found.Partitions) == 0 {
		return layout{}, errNoAnswer
	}
	l := layout{id: found.TopicID, leaders: make([]int32, len(found.Partitions))}
	for _, p := range found.Partitions {
		if p.Leader < 0 || int(p.Partition) >= len(l.leaders) {
			return layout{}, fmt.Errorf("partition %d: %w", p.Partition, kerr.LeaderNotAvailable)
		}
		l.leaders[p.Partition] = p.Leader
	}
	return l, nil
}

// create makes the topic compacted, with the broker's default number of partitions and replicas.
func (t topic) create(ctx context.Context) error {
	r := kmsg.NewPtrCreateTopicsRequest()
	r.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: t.name, NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: cleanupPolicy, Value: ptr.To("compact")},
			{Name: "min.compaction.lag.ms", Value: ptr.To(strconv.FormatInt(compactionLag.Milliseconds(), 10))},
		},
	}}
	response, err := request[*kmsg.CreateTopicsResponse](ctx, t.client, r)
	if err != nil {
		return err
	}
	for _, created := range response.Topics {
		if created.ErrorCode != kerr.TopicAlreadyExists.Code {
			err = errors.Join(err, kerr.ErrorForCode(created.ErrorCode))
		}
	}
	return err
}

// expires reports whether the topic is known to drop records for their age. The account need not be allowed to ask.
func (t topic) expires(ctx context.Context) bool {
	const retention = "retention.ms"
	r := kmsg.NewPtrDescribeConfigsRequest()
	r.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.name, ConfigNames: []string{cleanupPolicy, retention},
	}}
	response, err := request[*kmsg.DescribeConfigsResponse](ctx, t.client, r)
	if err != nil || len(response.Resources) != 1 {
		return false
	}
	configs := map[string]string{}
	for _, config := range response.Resources[0].Configs {
		configs[config.Name] = ptr.Deref(config.Value, "")
	}
	return strings.Contains(configs[cleanupPolicy], "delete") && configs[retention] != "-1"
}

// offsets returns the logStart or the logEnd of each partition.
func (t topic) offsets(ctx context.Context, l layout, which int64) ([]int64, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for index := range l.leaders {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = int32(index), which
		asked.Partitions = append(asked.Partitions, p)
	}
	r := kmsg.NewPtrListOffsetsRequest()
	r.Topics = []kmsg.ListOffsetsRequestTopic{asked}
	response, err := request[*kmsg.ListOffsetsResponse](ctx, t.client, r)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != len(l.leaders) {
		return nil, errNoAnswer
	}
	offsets := make([]int64, len(l.leaders))
	for _, p := range response.Topics[0].Partitions {
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
			return nil, fmt.Errorf("partition %d: %w", p.Partition, err)
		}
		offsets[p.Partition] = p.Offset
	}
	return offsets, nil
}

// fetch returns some of a partition's messages from an offset on, and the offset to go on from.
func (t topic) fetch(ctx context.Context, l layout, index int32, offset int64) ([]*kgo.Record, int64, error) {
	const fetchBytes = 1 << 20
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, fetchBytes
	r := kmsg.NewPtrFetchRequest()
	r.MaxBytes, r.SessionEpoch = fetchBytes, -1
	r.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: l.id, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	response, err := request[*kmsg.FetchResponse](ctx, t.client.Broker(int(l.leaders[index])), r)
	switch {
	case err != nil:
		return nil, 0, err
	case response.ErrorCode != 0:
		return nil, 0, kerr.ErrorForCode(response.ErrorCode)
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		if response.ThrottleMillis > 0 {
			return nil, offset, nil // the client holds the next request back
		}
		return nil, 0, errNoAnswer
	}
	answer := &response.Topics[0].Partitions[0]
	options := kgo.ProcessFetchPartitionOpts{Topic: t.name, Partition: index, Offset: offset}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	if len(answer.RecordBatches) == 0 && response.ThrottleMillis == 0 {
		next = max(next, answer.HighWatermark)
	}
	return fetched.Records, next, fetched.Err
}
