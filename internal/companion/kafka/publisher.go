package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

const (
	// batchKeys bounds what is in flight, and so what waits in memory for a broker that has gone.
	batchKeys = 500
	// catchUpInterval is how soon a broker that has gone, or has lost records, is noticed while there is nothing to send.
	catchUpInterval = 5 * time.Second
)

var errRecordsLost = errors.New("the topic has lost records, so it will be read again from its start")

// publisher keeps one topic in step with one kind of object.
type publisher struct {
	options Options
	topic   string
	kind    string
	backlog *observe.Backlog
	// keys returns the objects in the cluster, and changes the records that one of them is due after its last.
	keys    func() []observe.Key
	changes func(key observe.Key, last memory) []record
	sent    prometheus.Counter
	// newRetention is that of a topic which has to be created.
	newRetention time.Duration

	state topicState
}

// run never sends a record again on a guess. After a failure the next run reads what did arrive.
func (p *publisher) run(ctx context.Context, connected func()) error {
	client, err := p.options.Connection.open()
	if err != nil {
		return err
	}
	defer client.Close()
	t := topic{client: client, name: p.topic}
	// This read comes before the backlog takes keys, since it may name every pod that ever ran.
	p.state.cleanup.hidden = false
	err = p.refresh(ctx, t)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = p.create(ctx, t)
	}
	if err != nil {
		return fmt.Errorf("reading the topic: %w", err)
	}
	start := func() error {
		p.state.inherit(p.keys())
		p.backlog.AddAll(append(p.state.keys(), p.keys()...))
		connected()
		return nil
	}
	read := func() error {
		if err := p.refresh(ctx, t); err != nil {
			return fmt.Errorf("reading the topic: %w", err)
		}
		p.backlog.AddAll(p.state.expiringKeys())
		return nil
	}
	write := func(keys []observe.Key) error { return wrap("sending", p.send(ctx, client, keys)) }
	return p.backlog.Run(ctx, catchUpInterval, batchKeys, start, read, write)
}

// newProbe returns a check that fails where the start of run would. It reads into a state of its own, which it keeps
// so that each call fetches only the new records.
func (p *publisher) newProbe() func(context.Context) error {
	reader := &publisher{backlog: observe.NewBacklog(), state: topicState{source: p.state.source}}
	return func(ctx context.Context) error {
		client, err := p.options.Connection.open()
		if err != nil {
			return err
		}
		defer client.Close()
		defer reader.state.dropRecords()
		t := topic{client: client, name: p.topic}
		err = reader.refresh(ctx, t)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return wrap("it does not exist, and creating it would fail", t.checkCreate(ctx))
		}
		return err
	}
}

func wrap(doing string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}

func (p *publisher) create(ctx context.Context, t topic) error {
	if err := t.create(ctx, p.newRetention); err != nil {
		return fmt.Errorf("it does not exist, and creating it failed: %w", err)
	}
	log.FromContext(ctx).Info("Created the topic")
	// The other brokers take a moment to hear of it.
	return retry.OnError(wait.Backoff{Steps: 20, Duration: 50 * time.Millisecond}, kerr.IsRetriable,
		func() error { return p.refresh(ctx, t) })
}

// refresh reads the topic's new records, and its config, which may be changed at any time.
func (p *publisher) refresh(ctx context.Context, t topic) error {
	if err := p.catchUp(ctx, t); err != nil {
		return err
	}
	if err := p.refreshCleanup(ctx, t); err != nil {
		return err
	}
	return p.state.checkOwner()
}

func (p *publisher) refreshCleanup(ctx context.Context, t topic) error {
	// A broker logs each refusal, so a hidden config is asked for only once on a connection.
	if p.state.cleanup.hidden {
		return nil
	}
	current, err := t.cleanup(ctx)
	if err != nil {
		return err
	}
	if current.hidden {
		log.FromContext(ctx).Info("The account may not describe the topic's config, so its retention is assumed",
			"retention", assumedRetention.String())
	}
	p.state.cleanup = current
	return nil
}

// catchUp reads the topic to its end. That also finds a send which was given up for lost and arrived after all.
func (p *publisher) catchUp(ctx context.Context, t topic) error {
	l, err := t.locate(ctx)
	if err != nil {
		return err
	}
	if len(p.state.partitions) > 0 && (l.ID != p.state.topicID || len(l.Partitions) < len(p.state.partitions)) {
		return p.startOver()
	}
	p.state.topicID = l.ID
	p.state.grow(len(l.Partitions))
	for i, known := range p.state.partitions {
		index := int32(i)
		start, end := l.starts[index].Offset, l.ends[index].Offset
		if end < max(known.read, known.written) {
			return p.startOver()
		}
		known.start = start
		for known.read = max(known.read, start); known.read < end; {
			messages, next, err := t.fetch(ctx, l, index, known.read)
			if err != nil {
				return err
			}
			for _, m := range messages {
				if key, own := p.state.apply(m); own {
					p.backlog.Add(key)
				}
				known.bytesRead += storedSize(m)
			}
			known.read = next
		}
	}
	return nil
}

func (p *publisher) startOver() error {
	p.state = topicState{source: p.state.source}
	return errRecordsLost
}

func (p *publisher) send(ctx context.Context, client *kgo.Client, keys []observe.Key) error {
	var messages []*kgo.Record
	for _, key := range keys {
		last, index := p.state.find(key)
		records := p.changes(key, last)
		for _, r := range records {
			m := message(p.state.source, p.kind, r)
			m.Topic, m.Partition = p.topic, index
			messages = append(messages, m)
		}
		if p.options.Tombstones && len(records) > 0 && records[len(records)-1].head().Status == Deleted {
			messages = append(messages, &kgo.Record{Topic: p.topic, Partition: index, Key: []byte(key.String())})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results := client.ProduceSync(ctx, messages...)
	for _, result := range results {
		if result.Err != nil {
			continue
		}
		known := p.state.partitions[result.Record.Partition]
		// The offset is unknown if the broker recognised a retry.
		if offset := result.Record.Offset; offset >= 0 && offset < max(known.read, known.written) {
			return p.startOver()
		}
		known.written = max(known.written, result.Record.Offset+1)
		p.state.applySent(result.Record)
		p.sent.Inc()
	}
	return results.FirstErr()
}
