package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

const longestTopic = 249

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]*$`)

// Options are the settings of the sync.
type Options struct {
	Connection Connection
	// An empty topic turns its records off.
	PodTopic, VIPTopic string
	// ClusterName tells this cluster's records from another's. The default is the cluster's UID.
	ClusterName string
	// Tombstones follows each `deleted` with an empty record, so that compaction drops the key.
	Tombstones bool
}

// Complete cleans the options up, and reports all that is wrong with them.
func (o *Options) Complete() error {
	o.PodTopic, o.VIPTopic = strings.TrimSpace(o.PodTopic), strings.TrimSpace(o.VIPTopic)
	var faults []error
	for _, topic := range []string{o.PodTopic, o.VIPTopic} {
		if len(topic) > longestTopic || !topicName.MatchString(topic) {
			faults = append(faults, fmt.Errorf(
				"%q is no topic's name: use up to %d letters, digits, dots, hyphens and underscores", topic, longestTopic))
		}
	}
	if o.PodTopic == o.VIPTopic {
		faults = append(faults,
			errors.New("--pod-topic and --vip-topic must differ, since a pod and a Service can have the same key"))
	}
	var err error
	o.ClusterName, err = observe.CleanClusterName(o.ClusterName)
	client, connectionErr := o.Connection.open()
	if client != nil {
		client.Close()
	}
	return errors.Join(append(faults, err, connectionErr)...)
}

// CacheOptions returns the options for the manager's cache.
func CacheOptions(namespace string) cache.Options { return observe.CacheOptions(namespace, restore) }

// Setup adds the sync to a manager.
func Setup(ctx context.Context, mgr manager.Manager, replica observe.Replica, options Options) error {
	pods := &publisher{topic: options.PodTopic, kind: podKind, backlog: observe.NewBacklog()}
	vips := &publisher{topic: options.VIPTopic, kind: vipKind, backlog: observe.NewBacklog()}
	if !options.Tombstones {
		pods.newRetention = podRetention
	}
	observer, err := observe.New(ctx, mgr, replica, vips.backlog.Add)
	if err != nil {
		return err
	}
	vips.keys = observer.VIPs.Services
	vips.changes = func(key observe.Key, last memory) []record {
		service, holding := observer.VIPs.Service(key)
		announced := decode[vipRecord](last.value)
		records := vipChanges(announced, service, holding)
		if len(records) == 0 && announced != nil && last.expiring {
			// The repeat is the same event, with the same id, so that no consumer counts its move twice.
			return []record{*announced}
		}
		return records
	}
	w, err := watchWorkloads(ctx, observer, pods.backlog.Add)
	pods.keys, pods.changes = w.pods.Keys, w.changes

	sent := promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kube_vip_balancer_kafka_records_total", Help: "Records that the broker has acknowledged.",
	}, []string{"topic"})
	var targets []observe.Target
	for _, p := range []*publisher{pods, vips} {
		if p.topic != "" {
			p.options, p.sent = options, sent.WithLabelValues(p.topic)
			p.state.source = sourcePrefix + cmp.Or(options.ClusterName, observer.ClusterID)
			targets = append(targets, observe.Target{Name: p.topic, Run: p.run, Probe: p.newProbe(), Backlog: p.backlog.Len})
		}
	}
	return errors.Join(err, observer.Sync(targets...))
}
