package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// ownerGrace is how long after its creation a pod waits for news of its owner, which comes by another watch.
const ownerGrace = 2 * time.Second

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
			faults = append(faults, fmt.Errorf("%q is no topic's name: use up to %d letters, digits, dots, hyphens and underscores", topic, longestTopic))
		}
	}
	if o.PodTopic == o.VIPTopic {
		faults = append(faults, errors.New("--pod-topic and --vip-topic must differ, since a pod and a Service can have the same key"))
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
func CacheOptions() cache.Options { return observe.CacheOptions(restore) }

// Setup adds the sync to a manager. The balancer's state is read from namespace.
func Setup(ctx context.Context, mgr manager.Manager, namespace string, options Options) error {
	pods := &publisher{topic: options.PodTopic, kind: podKind, backlog: observe.NewBacklog()}
	vips := &publisher{topic: options.VIPTopic, kind: vipKind, backlog: observe.NewBacklog()}
	observer, err := observe.New(ctx, mgr, namespace, vips.backlog.Add)
	if err != nil {
		return err
	}
	vips.keys = observer.VIPs.Services
	vips.changes = func(key observe.Key, last []byte) []record {
		service, holding := observer.VIPs.Service(key)
		return vipChanges(decode[vipRecord](last), service, holding)
	}
	w := newWorkloads(pods.backlog.Add)
	pods.keys, pods.changes = w.podKeys, w.changes

	sent := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kube_vip_balancer_kafka_records_total", Help: "Records that the broker has acknowledged.",
	}, []string{"topic"})
	faults := []error{metrics.Registry.Register(sent), w.watch(ctx, observer)}
	for _, p := range []*publisher{pods, vips} {
		if p.topic != "" {
			p.options, p.sent, p.state.source = options, sent, sourcePrefix+cmp.Or(options.ClusterName, observer.ClusterID)
			sent.WithLabelValues(p.topic)
			faults = append(faults, observer.AddTarget(observe.Target{Name: p.topic, Run: p.run, Backlog: p.backlog.Len}))
		}
	}
	return errors.Join(faults...)
}

func (w *workloads) watch(ctx context.Context, observer *observe.Observer) error {
	err := observer.Watch(ctx, &corev1.Pod{}, w.updatePod)
	for kind := range ownerKinds {
		owners := &metav1.PartialObjectMetadata{}
		owners.SetGroupVersionKind(kind.WithVersion(ownerVersion))
		err = errors.Join(err, observer.Watch(ctx, owners, func(object client.Object, exists bool) { w.updateOwner(kind, object, exists) }))
	}
	return err
}

// changes returns the records that a pod is due.
func (w *workloads) changes(key observe.Key, lastValue []byte) []record {
	last := decode[PodRecord](lastValue)
	pod, controller, ownerMissing := w.pod(key)
	switch {
	case pod == nil:
		return podChanges(last, nil)
	case !ownerMissing:
	case last != nil && last.UID == pod.UID:
		// Owners are deleted before their pods, which is no news of the pod.
		controller = cmp.Or(last.Controller, controller)
	default:
		if age := time.Since(pod.CreationTimestamp.Time); age.Abs() < ownerGrace {
			time.AfterFunc(ownerGrace-age, func() { w.changed(key) })
			return podChanges(last, nil)
		}
	}
	now := describe(pod, controller)
	return podChanges(last, &now)
}
