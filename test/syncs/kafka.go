package syncs

import (
	"context"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The default topics, spelt out so that renaming one in the product fails the tests.
const (
	PodTopic = "xos.kubernetes.pod-details"
	VIPTopic = "kube-vip-balancer.vips"
)

// Kafka is franz-go's broker, in this process, with its data on disk.
type Kafka struct {
	*kfake.Cluster
	Address string
	// ClientOptions are what the test's own clients need to get in.
	ClientOptions []kgo.Opt

	site    *Site
	store   string
	options []kfake.Opt
}

// StartKafka starts a broker whose topics have three partitions.
func (s *Site) StartKafka(options ...kfake.Opt) *Kafka {
	s.Helper()
	k := &Kafka{site: s, store: filepath.Join(s.TempDir(), "kafka")}
	k.Address, _ = s.FreeAddress()
	port := int(netip.MustParseAddrPort(k.Address).Port())
	k.options = append([]kfake.Opt{kfake.Ports(port), kfake.DataDir(k.store), kfake.DefaultNumPartitions(3)}, options...)
	k.Run()
	s.Cleanup(func() { k.Close() })
	return k
}

// Run starts the broker, after a Close with the data that it had.
func (k *Kafka) Run() {
	k.site.Helper()
	var err error
	k.Cluster, err = kfake.NewCluster(k.options...)
	k.site.Must(err)
}

// Wipe stops the broker and removes its data.
func (k *Kafka) Wipe() {
	k.Close()
	k.site.Must(os.RemoveAll(k.store))
}

// Sync returns a kafka-sync, not yet started. It announces the whole cluster.
func (k *Kafka) Sync(flags ...string) *Sync { return k.SyncWith(nil, flags...) }

// SyncWith is Sync with an environment.
func (k *Kafka) SyncWith(env []string, flags ...string) *Sync {
	return k.site.newSync(shared.kafka, env, append([]string{"--brokers=" + k.Address}, flags...))
}

// NewClient returns a client for the caller to close.
func (k *Kafka) NewClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{kgo.SeedBrokers(k.Address)}, k.ClientOptions, options)...)
	k.site.Must(err)
	return client
}

// Record has the fields of both kinds of record that most tests look at.
type Record struct {
	Status, Name, UID                    string
	Sequence                             int
	NetInterfaces                        []struct{ Addresses []string }
	Controller                           struct{ Kind, Name string }
	Addresses                            []string
	Holder, PreviousHolder, Move, Reason string

	Message *kgo.Record `json:"-"`
}

// Header returns a header's value.
func (r Record) Header(key string) string {
	for _, header := range r.Message.Headers {
		if header.Key == key {
			return string(header.Value)
		}
	}
	return ""
}

// Records returns what a topic has for the site's namespace, by name, in each partition's order.
func (k *Kafka) Records(topic string) map[string][]Record {
	k.site.Helper()
	ends := map[int32]int64{}
	for _, p := range k.PartitionInfos(topic) {
		if p.HighWatermark > p.LogStartOffset {
			ends[p.Partition] = p.HighWatermark
		}
	}
	client := k.NewClient(kgo.ConsumeTopics(topic))
	defer client.Close()
	ctx, cancel := context.WithTimeout(k.site.Context(), time.Minute)
	defer cancel()
	records := map[string][]Record{}
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		k.site.Must(fetches.Err())
		for _, m := range fetches.Records() {
			if m.Offset+1 >= ends[m.Partition] {
				delete(ends, m.Partition)
			}
			if name, ours := strings.CutPrefix(string(m.Key), k.site.Namespace+"/"); ours {
				r := Record{Status: "tombstone", Message: m}
				if m.Value != nil {
					k.site.Must(json.Unmarshal(m.Value, &r))
				}
				records[name] = append(records[name], r)
			}
		}
	}
	return records
}
