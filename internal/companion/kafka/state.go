package kafka

import (
	"bytes"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// topicState is what a topic is known to hold: the last record of each object that has not been announced as deleted.
// It outlasts a connection, so a running sync does not forget what retention removes.
type topicState struct {
	source     string
	topicID    [16]byte
	partitions []*partition
	// pinned are the keys that we have written outside their usual partition. A successor must follow them there.
	pinned map[observe.Key]int32
}

type partition struct {
	// read is the next offset to read, and written the one after our last acknowledged record.
	read, written int64
	last          map[observe.Key][]byte
}

func (s *topicState) grow(partitions int) {
	for len(s.partitions) < partitions {
		s.partitions = append(s.partitions, &partition{last: map[observe.Key][]byte{}})
	}
}

// apply takes in a message that the broker has, and returns its key if it is ours.
func (s *topicState) apply(m *kgo.Record) (key observe.Key, own bool) {
	key, head := readOwn(s.source, m)
	switch last := s.partitions[m.Partition].last; {
	case head == nil:
	case head.Status == Deleted:
		delete(last, key)
	default:
		last[key] = bytes.Clone(m.Value) // a copy does not keep a whole fetch in memory
	}
	return key, head != nil
}

// find returns a key's last record, or nil, and the partition for its next one. A key stays in its partition for
// as long as its object lives, which keeps its records in order when partitions are added.
func (s *topicState) find(key observe.Key) (last []byte, index int32) {
	for i, p := range s.partitions {
		if last := p.last[key]; last != nil {
			return last, int32(i)
		}
	}
	if index, pinned := s.pinned[key]; pinned {
		return nil, index
	}
	return nil, s.usualPartition(key)
}

func (s *topicState) usualPartition(key observe.Key) int32 {
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	return int32(partitioner.Partition(&kgo.Record{Key: []byte(key.String())}, len(s.partitions)))
}

// applySent takes in a message of our own. Only keys that lived when partitions were added are ever pinned.
func (s *topicState) applySent(m *kgo.Record) {
	if key, own := s.apply(m); own && m.Partition != s.usualPartition(key) {
		if s.pinned == nil {
			s.pinned = map[observe.Key]int32{}
		}
		s.pinned[key] = m.Partition
	}
}

func (s *topicState) keys() (keys []observe.Key) {
	for _, p := range s.partitions {
		keys = slices.AppendSeq(keys, maps.Keys(p.last))
	}
	return keys
}
