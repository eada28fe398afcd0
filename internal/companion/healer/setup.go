// Package healer finds sick nodes, asks the balancer to take their VIPs away, and has them repaired.
//
// Three loops run on the leader. One probes, one talks to the provider, and one decides and writes. The last
// waits for neither of the others, so a slow node or cloud delays no evacuation.
package healer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/check"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/config"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider/openstack"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider/template"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

const (
	// name is that of the leader's Lease, the field manager and the Events' source.
	name = "kube-vip-balancer-healer"
	// requestTimeout bounds one exchange with the API server or the provider.
	requestTimeout = time.Minute
)

type healer struct {
	config  *config.Config
	policy  decide.Policy
	checker *check.Checker
	// provider is nil for "none".
	provider provider.Provider
	cache    client.Reader
	// live is not cached.
	live client.Client
	// restConfig and namespace are for following the VIPs.
	restConfig *rest.Config
	namespace  string
	api        kubernetes.Interface
	// newAPI returns a client with a rate limit of its own.
	newAPI  func() kubernetes.Interface
	events  events.EventRecorder
	log     logr.Logger
	metrics *metrics

	providerState atomic.Pointer[providerState]
	// underWay is nil until the stored repairs have been read.
	underWay atomic.Pointer[sets.Set[provider.Attempt]]

	// These belong to the reconcile loop.
	entries  map[types.UID]*nodeEntry
	problems notice.Tracker[decide.Reason]
	lastHalt time.Time
	started  time.Time
	repairs  []storedRepair
}

// ManagerOptions returns what Setup needs of its manager.
func ManagerOptions(c *config.Config, namespace string) manager.Options {
	return manager.Options{
		Cache: cache.Options{
			ReaderFailOnMissingInformer: true, NewInformer: watch.NewInformer,
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Namespace{}: {Field: fields.OneTermEqualSelector("metadata.name", namespace)},
			},
			DefaultTransform: func(object any) (any, error) {
				if node, is := object.(*corev1.Node); is {
					return trim(node), nil
				}
				return object, nil
			},
		},
		// A dry run writes no Lease either, and so cannot displace a healer that acts.
		LeaderElection:                c.LeaderElect && !c.DryRun,
		LeaderElectionID:              name,
		LeaderElectionNamespace:       namespace,
		LeaderElectionReleaseOnCancel: true,
	}
}

// Setup adds the healer to a manager.
func Setup(ctx context.Context, mgr manager.Manager, c *config.Config, namespace string) (err error) {
	h := &healer{
		config:     c,
		restConfig: mgr.GetConfig(),
		namespace:  namespace,
		policy:     policyOf(c),
		cache:      mgr.GetCache(),
		events:     mgr.GetEventRecorder(name),
		log:        mgr.GetLogger().WithName("healer").WithValues("dryRun", c.DryRun),
		metrics:    newMetrics(runtimemetrics.Registry),
		entries:    map[types.UID]*nodeEntry{},
	}
	h.checker, err = check.New(c, mgr.GetConfig())
	if err != nil {
		return err
	}
	options := client.Options{HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()}
	h.live, err = client.New(mgr.GetConfig(), options)
	if err != nil {
		return fmt.Errorf("creating a client: %w", err)
	}
	switch c.Provider {
	case config.ProviderTemplate:
		forbidden := c.RemediatorMayDelete() && !c.Safety.ReplaceServers
		h.provider = template.Provider{Template: c.Template, Forbidden: forbidden, Client: h.live}
	case config.ProviderOpenStack:
		h.provider, err = openstack.New(c.OpenStack, c.ClusterName)
		if err != nil {
			return err
		}
	}
	h.api, err = kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating a client: %w", err)
	}
	h.newAPI = func() kubernetes.Interface {
		api, _ := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient()) // The same call has just worked.
		return api
	}
	nodes, err := mgr.GetCache().GetInformer(ctx, &corev1.Node{})
	if err == nil {
		_, err = mgr.GetCache().GetInformer(ctx, &corev1.Namespace{})
	}
	if err != nil {
		return fmt.Errorf("watching the cluster: %w", err)
	}
	ready := func(*http.Request) error {
		if !nodes.HasSynced() {
			return errors.New("the nodes have not been listed")
		}
		return nil
	}
	return errors.Join(mgr.AddReadyzCheck("nodes", ready), mgr.Add(manager.RunnableFunc(h.lead)))
}

func policyOf(c *config.Config) decide.Policy {
	policy := decide.Policy{
		MaxTreatedPercent:   int(c.Safety.MaxTreated),
		MaxSickPercent:      int(c.Safety.MaxSick),
		MaxAttempts:         c.Safety.MaxAttempts,
		CoolDown:            c.Safety.CoolDown,
		ForgetAttemptsAfter: c.Safety.ForgetAttemptsAfter,
		HealthyDuration:     c.HealthyDuration,
		Repairs:             c.Provider != config.ProviderNone,
		RepairDelay:         c.RebuildDelayAfterReboot,
		RepairTimeout:       c.RebuildDelayAfterReboot,
		RetryDelay:          c.MonitorInterval,
	}
	if c.Provider == config.ProviderTemplate {
		policy.RepairTimeout = c.Template.Timeout
	}
	if c.MagnumReplaces() {
		policy.ReplaceAfter = config.Reboots
	}
	return policy
}

func (h *healer) lead(ctx context.Context) error {
	h.log.Info("Checking nodes", "provider", h.config.Provider)
	h.metrics.leader.Set(1)
	var loops sync.WaitGroup
	defer loops.Wait()
	// Nothing is judged, or reported as healthy, before every node has been probed.
	h.probeLoop(ctx, sync.OnceFunc(func() {
		h.started = time.Now()
		if h.provider != nil {
			h.providerState.Store(&providerState{off: notAnswered})
			loops.Go(func() { h.providerLoop(ctx) })
		}
		loops.Go(func() { h.reconcileLoop(ctx) })
	}))
	return nil
}
