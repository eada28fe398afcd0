package inspect

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// confinement is what a user may read who has rights in one namespace only.
type confinement struct {
	namespace string
	// hidden are the kinds that they may not list even there, in the plural.
	hidden []string
}

// FollowNamespace is Follow for a user who may not read the whole cluster. It serves only Status and Explain.
func FollowNamespace(ctx context.Context, config *rest.Config, namespace string) (*Live, error) {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating a client: %w", err)
	}
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	confined, kinds := &confinement{namespace: namespace}, []client.Object{&corev1.Service{}}
	for _, kind := range snapshot.Kinds() {
		switch kind.(type) {
		// Nodes are in no namespace, and without Services there is nothing to report but the refusal.
		case *corev1.Node, *corev1.Service:
			continue
		}
		listable, err := snapshot.Listable(connecting, config, namespace, kind)
		if err != nil {
			return nil, fmt.Errorf("reaching the cluster: %w", err)
		}
		kinds = append(kinds, listable...)
		if len(listable) == 0 {
			confined.hidden = append(confined.hidden, reflect.TypeOf(kind).Elem().Name()+"s")
		}
	}
	options := snapshot.CacheOptions(InstallName)
	options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	cluster, err := snapshot.Follow(ctx, config, InstallName, options, kinds...)
	return &Live{Snapshot: cluster, Config: rest.CopyConfig(config), Client: clientset, confined: confined}, err
}

func (c *confinement) seesEndpoints() bool { return !slices.Contains(c.hidden, "EndpointSlices") }

// note says what is hidden, and where the balancer's own account of a Service is.
func (c *confinement) note(service string) string {
	hidden := strings.Join(append(slices.Clone(c.hidden), "Nodes"), ", ")
	if len(c.hidden) > 0 {
		hidden = "its " + hidden
	}
	return fmt.Sprintf("You may read only namespace %s, and not %s, kube-vip's pods or the balancer. "+
		"For the balancer's reasons, run: kubectl -n %[1]s events --for service/%[3]s",
		c.namespace, hidden, cmp.Or(service, "NAME"))
}
