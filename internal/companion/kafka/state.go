package kafka

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	pinned  map[observe.Key]int32
	cleanup cleanup
	// hasOwn is set once a record of ours has been seen. otherCluster names the last other cluster that had one.
	hasOwn       bool
	otherCluster string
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
	// offset is -1 until it is known. bytesBefore is the partition's bytesRead when the record came.
	offset, bytesBefore, size int64
	// expiring is set if the record must be repeated, because the topic will soon drop it or has done so.
	expiring bool
	// lostUntil, without a value, is the time up to which there may have been one.
	lostUntil time.Time
}

type partition struct {
	// start is the log's first offset, read the next to read, and written the one after our last acknowledged record.
	start, read, written int64
	last                 map[observe.Key]memory
	// bytesRead is the size of all messages that were read, and livingBytes that of those in last.
	bytesRead, livingBytes int64
	// The times are those of the messages that were read.
	oldest, newest time.Time
}

func (s *topicState) grow(partitions int) {
	for len(s.partitions) < partitions {
		s.partitions = append(s.partitions, &partition{last: map[observe.Key]memory{}})
	}
}

// dropRecords frees the memory of a reader that only wants to know whose topic it is.
func (s *topicState) dropRecords() {
	for _, p := range s.partitions {
		p.last, p.livingBytes = map[observe.Key]memory{}, 0
	}
}

// apply takes in a message that the broker has, and returns its key if it is ours.
func (s *topicState) apply(m *kgo.Record) (key observe.Key, own bool) {
	key, head := readOwn(s.source, m)
	p := s.partitions[m.Partition]
	p.newest = m.Timestamp
	if p.oldest.IsZero() {
		p.oldest = m.Timestamp
	}
	if head == nil {
		if cluster, isSync := strings.CutPrefix(sourceOf(m), sourcePrefix); isSync {
			s.otherCluster = cluster
		}
		return key, false
	}
	s.hasOwn = true
	p.livingBytes -= p.last[key].size
	if head.Status == Deleted {
		delete(p.last, key)
		return key, true
	}
	p.last[key] = memory{
		value: bytes.Clone(m.Value), // a copy does not keep a whole fetch in memory
		at:    m.Timestamp, offset: m.Offset, bytesBefore: p.bytesRead, size: storedSize(m),
	}
	p.livingBytes += p.last[key].size
	s.inherited.Delete(key)
	return key, true
}

// checkOwner keeps a cluster from joining another's compacted topic. Keys do not name the cluster, so compaction would
// keep only one cluster's record of a name that both have.
func (s *topicState) checkOwner() error {
	mayCompact := s.cleanup.compacted || s.cleanup.hidden
	if s.hasOwn || s.otherCluster == "" || !mayCompact {
		return nil
	}
	return fmt.Errorf("it has the records of the cluster %.80q, which compaction would replace with this one's: "+
		"give each cluster topics of its own, or, if this cluster replaces that one, pass its name as --cluster-name",
		s.otherCluster)
}

// inherit notes, after the first read, which objects may have been announced in records that are gone. A log drops
// only its oldest records. An empty one has dropped none that are younger than its retention, or than another's newest.
func (s *topicState) inherit(keys []observe.Key) {
	if s.inherited != nil {
		return
	}
	s.inherited = sets.New[observe.Key]()
	expired := time.Now().Add(-s.cleanup.maxAge)
	byNewest := func(a, b *partition) int { return a.newest.Compare(b.newest) }
	if newest := slices.MaxFunc(s.partitions, byNewest).newest; !newest.IsZero() && newest.Before(expired) {
		expired = newest
	}
	for _, p := range s.partitions {
		if until := cmp.Or(p.oldest, expired); p.start > 0 && until.After(s.lostUntil) {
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
			last.expiring = s.cleanup.expiring(p, last)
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
