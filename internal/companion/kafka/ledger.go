package kafka

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// ledger is what a topic is known to hold: the last record of each object that has not been announced as deleted.
// It outlasts a connection, so a running sync does not forget what retention removes.
type ledger struct {
	source     string
	topicID    [16]byte
	partitions []*partition
	// strays are the keys that we have written outside their usual partition. A successor must follow them there.
	strays map[observe.Key]int32
}

type partition struct {
	// read is the next offset to read, and written the one after our last acknowledged record.
	read, written int64
	last          map[observe.Key][]byte
}

func (l *ledger) grow(partitions int) {
	for len(l.partitions) < partitions {
		l.partitions = append(l.partitions, &partition{last: map[observe.Key][]byte{}})
	}
}

// note takes in a message that the broker has, and returns its key if it is ours.
func (l *ledger) note(m *kgo.Record) (key observe.Key, own bool) {
	key, head := readOwn(l.source, m)
	switch last := l.partitions[m.Partition].last; {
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
func (l *ledger) find(key observe.Key) (last []byte, index int32) {
	for i, p := range l.partitions {
		if last := p.last[key]; last != nil {
			return last, int32(i)
		}
	}
	if index, strayed := l.strays[key]; strayed {
		return nil, index
	}
	return nil, l.usualPartition(key)
}

func (l *ledger) usualPartition(key observe.Key) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: []byte(key.String())}, len(l.partitions)))
}

// noteSent takes in a message of our own. There are never more strays than keys that lived when partitions were added.
func (l *ledger) noteSent(m *kgo.Record) {
	if key, own := l.note(m); own && m.Partition != l.usualPartition(key) {
		if l.strays == nil {
			l.strays = map[observe.Key]int32{}
		}
		l.strays[key] = m.Partition
	}
}

func (l *ledger) eachKey(use func(observe.Key)) {
	for _, p := range l.partitions {
		for key := range p.last {
			use(key)
		}
	}
}
