package kafka

import (
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// assumedRetention stands in for that of a topic whose config the account may not read.
const assumedRetention = 24 * time.Hour

// cleanup says how a broker removes a topic's records.
type cleanup struct {
	// hidden is set if the account may not read the topic's config.
	hidden    bool
	compacted bool
	// maxAge and maxBytes, which is for each partition, are 0 if no such limit is known.
	maxAge   time.Duration
	maxBytes int64
}

func readCleanup(configs map[string]string) cleanup {
	c := cleanup{compacted: strings.Contains(configs[cleanupPolicy], "compact")}
	if strings.Contains(configs[cleanupPolicy], "delete") {
		// Kafka writes "no limit" as -1. An age that overflows a Duration is none either.
		age, _ := time.ParseDuration(configs[retentionTime] + "ms")
		size, _ := strconv.ParseInt(configs[retentionBytes], 10, 64)
		c.maxAge, c.maxBytes = max(age, 0), max(size, 0)
	}
	return c
}

// expiring reports whether a record has used up half of a limit of the topic's, or is gone already. The object that it
// describes is then announced again, so that a new consumer finds it, and so does this sync after a restart.
func (c cleanup) expiring(p *partition, last memory) bool {
	maxAge := c.maxAge
	if c.hidden {
		maxAge = assumedRetention
	}
	isOld := maxAge > 0 && time.Since(last.at) > maxAge/2
	// If the limit is too small for the living records, one round of repeats must not bring on the next.
	isFarBack := c.maxBytes > 0 && p.bytesRead-last.bytesBefore > max(c.maxBytes/2, 2*p.livingBytes)
	isGone := last.offset >= 0 && last.offset < p.start
	return isOld || isFarBack || isGone
}

func (s *topicState) expiringKeys() (keys []observe.Key) {
	for _, p := range s.partitions {
		for key, last := range p.last {
			if s.cleanup.expiring(p, last) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// storedSize is what a message takes up in a log if it is alone in its batch, and not compressed.
func storedSize(m *kgo.Record) int64 {
	const batchOverhead = 70
	size := batchOverhead + len(m.Key) + len(m.Value)
	for _, header := range m.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return int64(size)
}
