package kafka

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// retention is 0 if the topic is not known to drop records for their age.
	retention time.Duration
	// inherited are the objects that had no record when the topic was first read. lostUntil is the latest time of
	// which it had dropped records by then.
	inherited sets.Set[observe.Key]
	lostUntil time.Time
}

// memory is what the topic remembers of an object.
type memory struct {
	// value is the last record, or nil, and at is when it was sent.
	value []byte
	at    time.Time
	// aging is set once half of the record's retention has passed.
	aging bool
	// lostUntil, without a value, is the time up to which there may have been one.
	lostUntil time.Time
}

type partition struct {
	// read is the next offset to read, and written the one after our last acknowledged record.
	read, written int64
	last          map[observe.Key]memory
	// hasDropped is set if the log no longer starts at 0, and the times are those of the messages that were read.
	hasDropped     bool
	oldest, newest time.Time
}

func (s *topicState) grow(partitions int) {
	for len(s.partitions) < partitions {
		s.partitions = append(s.partitions, &partition{last: map[observe.Key]memory{}})
	}
}

// apply takes in a message that the broker has, and returns its key if it is ours.
func (s *topicState) apply(m *kgo.Record) (key observe.Key, own bool) {
	key, head := readOwn(s.source, m)
	p := s.partitions[m.Partition]
	if p.newest = m.Timestamp; p.oldest.IsZero() {
		p.oldest = m.Timestamp
	}
	switch last := p.last; {
	case head == nil:
	case head.Status == Deleted:
		delete(last, key)
	default:
		last[key] = memory{value: bytes.Clone(m.Value), at: m.Timestamp} // a copy does not keep a whole fetch in memory
		s.inherited.Delete(key)
	}
	return key, head != nil
}

// inherit notes, after the first read, which objects may have been announced in records that are gone. A log drops
// only its oldest records. An empty one has dropped none that are younger than its retention, or than another's newest.
func (s *topicState) inherit(keys []observe.Key) {
	if s.inherited != nil {
		return
	}
	s.inherited = sets.New[observe.Key]()
	expired := time.Now().Add(-s.retention)
	byNewest := func(a, b *partition) int { return a.newest.Compare(b.newest) }
	if newest := slices.MaxFunc(s.partitions, byNewest).newest; !newest.IsZero() && newest.Before(expired) {
		expired = newest
	}
	for _, p := range s.partitions {
		if until := cmp.Or(p.oldest, expired); p.hasDropped && until.After(s.lostUntil) {
			s.lostUntil = until
		}
	}
	for _, key := range keys {
		if last, _ := s.find(key); last.value == nil && !s.lostUntil.IsZero() {
			s.inherited.Insert(key)
		}
	}
}

// find returns what is remembered of a key, and the partition for its next record. A key stays in its partition for
// as long as its object lives, which keeps its records in order when partitions are added.
func (s *topicState) find(key observe.Key) (last memory, index int32) {
	for i, p := range s.partitions {
		if last, found := p.last[key]; found {
			last.aging = s.isAging(last)
			return last, int32(i)
		}
	}
	if s.inherited.Has(key) {
		last.lostUntil = s.lostUntil
	}
	if index, pinned := s.pinned[key]; pinned {
		return last, index
	}
	return last, s.usualPartition(key)
}

// isAging waits an hour at least, so that a very short retention causes no flood.
func (s *topicState) isAging(last memory) bool {
	return s.retention > 0 && time.Since(last.at) > max(s.retention/2, time.Hour)
}

func (s *topicState) agingKeys() (keys []observe.Key) {
	for _, p := range s.partitions {
		for key, last := range p.last {
			if s.isAging(last) {
				keys = append(keys, key)
			}
		}
	}
	return keys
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
