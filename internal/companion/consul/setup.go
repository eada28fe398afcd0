package consul

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

const (
	// verifyInterval is how soon a Consul that has gone, or has lost its data, is noticed while there is nothing to write.
	verifyInterval = 5 * time.Second
	anyNamespace   = "*"
)

// Options are the settings of the sync. How to reach Consul is in the environment.
type Options struct {
	// ClusterName names the node in Consul. The default is the cluster's UID.
	ClusterName string
	// If AllowNamespaces is nil, all are allowed. DenyNamespaces wins.
	AllowNamespaces, DenyNamespaces []string
	// SharedServices are the names, or patterns of names, that any namespace may register under.
	SharedServices []string
	ResyncInterval time.Duration
	// AllowPlaintextCredentials permits a token or password on a connection to another host without TLS.
	AllowPlaintextCredentials bool
}

// Complete cleans the options up, and reports all that is wrong with them and with the environment.
func (o *Options) Complete() error {
	var nameErr, allowErr, denyErr, intervalErr error
	o.ClusterName, nameErr = observe.CleanClusterName(o.ClusterName)
	o.AllowNamespaces, allowErr = cleanAllowList(o.AllowNamespaces)
	o.DenyNamespaces, denyErr = cleanNamespaces("--deny-namespaces", o.DenyNamespaces)
	if o.ResyncInterval < time.Second {
		intervalErr = errors.New("--resync-interval must be at least 1s")
	}
	_, _, clientErr := newClient(o.AllowPlaintextCredentials)
	faults := []error{nameErr, allowErr, denyErr, intervalErr, clientErr}
	o.SharedServices = strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(o.SharedServices, " "), ".", "-")))
	for _, pattern := range o.SharedServices {
		if _, err := path.Match(pattern, ""); err != nil {
			faults = append(faults, fmt.Errorf("--shared-services: %q is not a name, or a pattern such as web-*", pattern))
		}
	}
	return errors.Join(faults...)
}

// cleanAllowList refuses a list of blanks, which a template makes of an unset variable, lest it allow every namespace.
func cleanAllowList(texts []string) ([]string, error) {
	if texts == nil {
		return []string{anyNamespace}, nil
	}
	names, err := cleanNamespaces("--allow-namespaces", texts)
	if err == nil && len(names) == 0 {
		return nil, errors.New("--allow-namespaces names no namespace: to allow all, leave it out")
	}
	return names, err
}

func cleanNamespaces(flag string, texts []string) ([]string, error) {
	names := strings.Fields(strings.ToLower(strings.Join(texts, " ")))
	for _, name := range names {
		if name != anyNamespace && len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%s: %q is not a namespace's name or %s", flag, name, anyNamespace)
		}
	}
	return names, nil
}

func (o *Options) allows(namespace string) bool {
	covers := func(name string) bool { return name == namespace || name == anyNamespace }
	return slices.ContainsFunc(o.AllowNamespaces, covers) && !slices.ContainsFunc(o.DenyNamespaces, covers)
}

// CacheOptions returns the options for the manager's cache.
func CacheOptions(namespace string) cache.Options { return observe.CacheOptions(namespace, restore) }

type syncer struct {
	Options
	observer       *observe.Observer
	podStore       watch.Store[corev1.Pod]
	nodeStore      watch.Store[corev1.Node]
	sliceStore     watch.Store[discoveryv1.EndpointSlice]
	checker        *checker
	pods, services *reconciler
}

// Setup adds the sync to a manager.
func Setup(ctx context.Context, mgr manager.Manager, replica observe.Replica, options Options) (err error) {
	writes := promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kube_vip_balancer_consul_writes_total", Help: "Entries that Consul has registered, deregistered or refused.",
	}, []string{"result"})
	sizes := promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "kube_vip_balancer_consul_entries", Help: "This cluster's entries in the catalog.",
	}, []string{"kind"})
	names := &owners{
		shared: options.SharedServices, keep: options.ResyncInterval + nameGrace, seen: map[string]map[string]time.Time{},
	}
	newReconciler := func(kind string) *reconciler {
		return &reconciler{
			kind: kind, backlog: observe.NewBacklog(), writes: writes, size: sizes.WithLabelValues(kind),
			owners: names, events: mgr.GetEventRecorder("kube-vip-balancer-consul-sync"),
		}
	}
	s := &syncer{Options: options, pods: newReconciler(podKind), services: newReconciler(serviceKind)}
	s.observer, err = observe.New(ctx, mgr, replica, s.services.backlog.Add)
	if err != nil {
		return err
	}
	s.pods.keys, s.pods.want = s.podsWithKeys, s.wantPod
	s.services.keys, s.services.want = s.observer.VIPs.Services, s.wantService
	backlog := func() int { return s.pods.backlog.Len() + s.services.backlog.Len() }
	target := observe.Target{Name: "consul", Run: s.run, Probe: s.probe, Backlog: backlog}
	return errors.Join(s.watch(ctx), s.observer.Sync(target))
}

func (s *syncer) open() (c catalog, disconnect func(), err error) {
	consul, transport, err := newClient(s.AllowPlaintextCredentials)
	if err != nil {
		return catalog{}, nil, err
	}
	node := "k8s-" + cmp.Or(s.ClusterName, s.observer.ClusterID)
	return catalog{client: consul, node: node}, transport.CloseIdleConnections, nil
}

func (s *syncer) probe(ctx context.Context) error {
	c, disconnect, err := s.open()
	if err != nil {
		return err
	}
	defer disconnect()
	return c.checkClaim(ctx, s.observer.ClusterID)
}

func (s *syncer) run(ctx context.Context, connected func()) error {
	c, disconnect, err := s.open()
	if err != nil {
		return err
	}
	defer disconnect()
	created, err := c.claim(ctx, s.observer.ClusterID)
	if err != nil {
		return err
	}
	connected()

	// Checks end with the connection: nobody would stop that of a deleted pod, whose address may go to another.
	s.checker = &checker{changed: s.pods.backlog.Add, running: map[observe.Key]map[check]*runningCheck{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.pods.run(ctx, c, s.ResyncInterval) })
	group.Go(func() error { return s.services.run(ctx, c, s.ResyncInterval) })
	group.Go(func() error {
		return wait.PollUntilContextCancel(ctx, verifyInterval, false, func(ctx context.Context) (bool, error) {
			index, err := c.verify(ctx, s.observer.ClusterID)
			if err == nil && index != created {
				err = errNodeGone
			}
			return false, err
		})
	})
	return group.Wait()
}

func (s *syncer) wantService(_ context.Context, key observe.Key, has entries, p problems) (client.Object, entries) {
	service, holding := s.observer.VIPs.Service(key)
	if service == nil || !s.allows(key.Namespace) {
		return nil, nil
	}
	state := serviceState{service: service, holding: holding, readyOn: s.nodesWithEndpoint(key), nodes: s.nodeStore}
	return service, state.entries(has, p)
}

func (s *syncer) wantPod(ctx context.Context, key observe.Key, has entries, p problems) (client.Object, entries) {
	checks := map[check]bool{}
	defer s.checker.setChecks(ctx, key, checks)
	pod := s.podStore.Get(key)
	if !hasKeys(pod) || !s.allows(key.Namespace) {
		return nil, nil
	}
	return pod, podEntries(pod, has, func(c check) health {
		checks[c] = true
		return s.checker.result(key, c)
	}, p)
}
