package bed

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// PriorityAnnotation is spelt out here, not imported, so that renaming it in the product fails the tests.
const PriorityAnnotation = "kubeVipBalancePriority"

// ServiceSpec describes a LoadBalancer Service.
type ServiceSpec struct {
	Namespace string
	Name      string
	// VIP is the address that kube-vip is to serve. Without one, kube-vip holds no election.
	VIP string
	// Priority is left out if empty.
	Priority    string
	Annotations map[string]string
	// Class is the loadBalancerClass, if any.
	Class string
	// Policy defaults to Local.
	Policy corev1.ServiceExternalTrafficPolicy
	// App selects the pods with that PodSpec.App. The default is Name.
	App string
}

// Object returns the Service, for a caller that wants to change it before creating it.
func (s ServiceSpec) Object() *corev1.Service {
	annotations := map[string]string{}
	if s.VIP != "" {
		annotations[standin.AddressesAnnotation] = s.VIP
	}
	if s.Priority != "" {
		annotations[PriorityAnnotation] = s.Priority
	}
	maps.Copy(annotations, s.Annotations)
	var class *string
	if s.Class != "" {
		class = &s.Class
	}
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Annotations: annotations},
		Spec: corev1.ServiceSpec{
			Type:                  corev1.ServiceTypeLoadBalancer,
			LoadBalancerClass:     class,
			ExternalTrafficPolicy: cmp.Or(s.Policy, corev1.ServiceExternalTrafficPolicyLocal),
			Selector:              map[string]string{appLabel: cmp.Or(s.App, s.Name)},
			Ports:                 []corev1.ServicePort{{Name: "http", Port: 80}},
			// Node ports would run out in a benchmark.
			AllocateLoadBalancerNodePorts: ptr.To(false),
		},
	}
}

// AddNamespace creates a namespace with a new name that starts with prefix.
func (b *Bed) AddNamespace(ctx context.Context, prefix string) (string, error) {
	name := fmt.Sprintf("%s-%d", prefix, b.next("namespace"))
	if err := b.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
		return "", fmt.Errorf("create namespace %s: %w", name, err)
	}
	return name, nil
}

// AddService returns the Service as the API server stored it.
func (b *Bed) AddService(ctx context.Context, spec ServiceSpec) (*corev1.Service, error) {
	service := spec.Object()
	if err := b.Client.Create(ctx, service); err != nil {
		return nil, fmt.Errorf("create Service %s: %w", spec.Name, err)
	}
	return service, nil
}

// UpdateService edits a Service, and tries again if kube-vip wrote it in between.
func (b *Bed) UpdateService(ctx context.Context, namespace, name string, edit func(*corev1.Service)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		service := &corev1.Service{}
		if err := b.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, service); err != nil {
			return err
		}
		edit(service)
		return b.Client.Update(ctx, service)
	})
}

// SetEndpoints writes a Service's EndpointSlice with a ready endpoint on each node, in place of pods and the
// controller.
func (b *Bed) SetEndpoints(ctx context.Context, namespace, service string, nodes ...string) error {
	slice := discoveryapply.EndpointSlice(service+"-bed", namespace).
		WithLabels(map[string]string{discoveryv1.LabelServiceName: service, discoveryv1.LabelManagedBy: "bed"}).
		WithAddressType(discoveryv1.AddressTypeIPv4)
	for _, node := range nodes {
		slice.WithEndpoints(discoveryapply.Endpoint().WithAddresses(b.nextPodIP()).WithNodeName(node).
			WithConditions(discoveryapply.EndpointConditions().WithReady(true).WithServing(true).WithTerminating(false)))
	}
	if err := b.Client.Apply(ctx, slice, client.FieldOwner("bed"), client.ForceOwnership); err != nil {
		return fmt.Errorf("write the endpoints of %s: %w", service, err)
	}
	return nil
}

// LeaseHolder returns the holder of the Lease that kube-vip gives a Service by default.
func (b *Bed) LeaseHolder(ctx context.Context, namespace, service string) (string, error) {
	lease, err := b.Clientset.CoordinationV1().Leases(namespace).Get(ctx, "kubevip-"+service, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("read the Lease of %s: %w", service, err)
	}
	return ptr.Deref(lease.Spec.HolderIdentity, ""), nil
}

// ServiceEvents returns the Events on a Service, oldest first.
func (b *Bed) ServiceEvents(ctx context.Context, namespace, service string) ([]eventsv1.Event, error) {
	list, err := b.Clientset.EventsV1().Events(namespace).List(ctx, metav1.ListOptions{
		FieldSelector: "regarding.kind=Service,regarding.name=" + service,
	})
	if err != nil {
		return nil, fmt.Errorf("list the Events of %s: %w", service, err)
	}
	slices.SortStableFunc(list.Items, func(a, b eventsv1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	return list.Items, nil
}
