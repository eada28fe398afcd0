// Package inspect follows a cluster from outside, and says where each VIP is, why, and what happens next.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// InstallName is the name of the webhook configurations, and the default name of the install's namespace.
	InstallName = "kube-vip-balancer"

	pollInterval   = 25 * time.Millisecond
	connectTimeout = 15 * time.Second
)

// Live is a model of a cluster that keeps up with it.
type Live struct {
	*snapshot.Snapshot
	Config *rest.Config
	Client kubernetes.Interface
	// hiddenPolicies is set if the cluster has VIPPolicies that we may not read.
	hiddenPolicies bool
	// confined is nil if the whole cluster is read.
	confined *confinement
}

// Follow returns once it has read the cluster, and keeps up until ctx ends. With no balancerNamespace it takes the
// one that the webhook configuration names.
func Follow(ctx context.Context, config *rest.Config, balancerNamespace string) (*Live, error) {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	installed, err := findInstall(connecting, clientset)
	kinds, kindsErr := snapshot.Listable(connecting, config, "", snapshot.OwnKinds()...)
	if err := cmp.Or(err, kindsErr); err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w", err)
	}
	balancerNamespace = cmp.Or(balancerNamespace, installed)
	cluster, err := snapshot.Follow(ctx, config, balancerNamespace, snapshot.CacheOptions(balancerNamespace),
		append(kinds, snapshot.Kinds()...)...)
	live := &Live{Snapshot: cluster, Config: rest.CopyConfig(config), Client: clientset}
	if len(kinds) < len(snapshot.OwnKinds()) {
		served, _ := clientset.Discovery().ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
		live.hiddenPolicies = served != nil &&
			slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == "vippolicies" })
	}
	return live, err
}

// FollowNodes is Follow for the nodes alone.
func FollowNodes(ctx context.Context, config *rest.Config) (*Live, error) {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := clientset.CoreV1().Nodes().List(connecting, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w", err)
	}
	cluster, err := snapshot.Follow(ctx, config, InstallName, snapshot.CacheOptions(InstallName), &corev1.Node{})
	return &Live{Snapshot: cluster, Config: config, Client: clientset}, err
}

// LacksRights reports whether the user may not list all of VIPAssignments, VIPPolicies and Namespaces.
func (l *Live) LacksRights() bool { return l.hiddenPolicies }

// BlindSpots says what the answers may miss for want of rights, or because an object could not be read whole.
func (l *Live) BlindSpots() []string {
	notes := l.AssignmentFaults()
	if !l.hiddenPolicies {
		return notes
	}
	return append(notes,
		"You may not list all of VIPAssignments, VIPPolicies and Namespaces, so this may miss what they say.")
}

func findInstall(ctx context.Context, client kubernetes.Interface) (namespace string, err error) {
	configurations := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration, err := configurations.Get(ctx, InstallName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return InstallName, nil
	}
	if err != nil {
		return "", err
	}
	for _, webhook := range configuration.Webhooks {
		if service := webhook.ClientConfig.Service; service != nil {
			return service.Namespace, nil
		}
	}
	return InstallName, nil
}

// Poll calls done again and again, until it is or fails. The passing of time raises no event to wait on.
func Poll(ctx context.Context, done func() (bool, error)) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, wait.ConditionFunc(done).WithContext())
}

// Repeat calls show four times a second until ctx ends. It fails once the API server stops answering, since every
// Lease would then look abandoned.
func (l *Live) Repeat(ctx context.Context, show func() error) error {
	const interval, pingTimeout = 250 * time.Millisecond, 10 * time.Second
	var answered time.Time
	err := wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		if time.Since(answered) < time.Second {
			return false, show()
		}
		answered = time.Now()
		ping := l.Client.Discovery().RESTClient().Get().AbsPath("/version").Timeout(pingTimeout)
		if err := ping.Do(ctx).Error(); err != nil {
			return false, fmt.Errorf("lost the cluster: %w", err)
		}
		return false, nil
	})
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return err
}

// Settle waits until it can tell of the balancer, and of each Lease that keep accepts, whether it is being renewed.
// That takes time only for one whose last renewal looks old, which a node's wrong clock can also cause.
func (l *Live) Settle(ctx context.Context, keep func(snapshot.View) bool) error {
	return Poll(ctx, func() (bool, error) {
		_, sure := l.leaderState()
		return sure && !slices.ContainsFunc(l.Views(), func(view snapshot.View) bool {
			return keep(view) && (Locate(view).Unsure || l.awaitsHeartbeat(view))
		}), nil
	})
}

// viewOf returns the View that a Service appears in.
func viewOf(cluster *snapshot.Snapshot, key snapshot.Key) (snapshot.View, *snapshot.Service, bool) {
	if known := cluster.Service(key); known != nil {
		view := cluster.View(known.Lease)
		for _, service := range view.All() {
			if service.Key == key {
				return view, service, true
			}
		}
	}
	return snapshot.View{}, nil, false
}

// find returns the settled View of a Service, or says why there is none.
func (l *Live) find(ctx context.Context, key snapshot.Key) (snapshot.View, *snapshot.Service, error) {
	if view, _, found := viewOf(l.Snapshot, key); found {
		if err := l.Settle(ctx, func(other snapshot.View) bool { return other.Key == view.Key }); err != nil {
			return snapshot.View{}, nil, err
		}
	}
	if view, service, found := viewOf(l.Snapshot, key); found {
		return view, service, nil
	}
	if l.Service(key) == nil {
		return snapshot.View{}, nil, fmt.Errorf("namespace %q has no Service %q", key.Namespace, key.Name)
	}
	if left, found := leftoverOf(l.Snapshot, l.Service(key)); found {
		return l.View(left.Service.Lease), left.Service, nil
	}
	return snapshot.View{}, nil, fmt.Errorf(
		"kube-vip gives Service %s no VIP: it is not of type LoadBalancer, or is left to another load balancer", key)
}
