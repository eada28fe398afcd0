package feed

import (
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Cluster is a balancer's snapshot of the Ready nodes n1, n2 and n3, each with kube-vip v1.2.3 at its defaults.
type Cluster struct {
	Feed
	*snapshot.Snapshot
	Clock *clocktesting.FakeClock
}

// NewCluster returns one without Services.
func NewCluster() *Cluster {
	c := &Cluster{Clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	c.Snapshot = snapshot.New(c.Clock, "product", func() *record.State { return nil })
	c.Feed = New(c.Snapshot)
	for _, name := range []string{"n1", "n2", "n3"} {
		c.Apply(Node(name), KubeVip(name, "v1.2.3"))
	}
	return c
}

// Node returns a Ready one.
func Node(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
}

// KubeVip returns a node's running pod. Settings are "name=value".
func KubeVip(node, version string, settings ...string) *corev1.Pod {
	container := corev1.Container{Name: "kube-vip", Image: "kube-vip:" + version}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-vip-" + node},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func meta(name string) metav1.ObjectMeta {
	namespace, name, _ := strings.Cut(name, "/")
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + name)}
}

// Service returns a served one under policy Local, called "namespace/name". Annotations are "key=value".
func Service(name, address string, annotations ...string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: meta(name), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
		LoadBalancerIP: address,
	}}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, key, value)
	}
	return service
}

// Endpoints returns a Service's slice, with a ready endpoint on each of the nodes.
func Endpoints(service string, nodes ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: meta(service)}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: slice.Name}
	for _, node := range nodes {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			NodeName: &node, Conditions: discoveryv1.EndpointConditions{Serving: new(true)},
		})
	}
	return slice
}

// LeaseKey names the Lease of a Service.
func LeaseKey(service string) snapshot.Key {
	return snapshot.Key{Namespace: meta(service).Namespace, Name: "kubevip-" + meta(service).Name}
}

// Renew writes a Service's Lease as holder's kube-vip would now. An empty holder releases it.
func (c *Cluster) Renew(service, holder string) {
	c.WriteLease(service, func(lease *coordinationv1.Lease) {
		now := new(record.MicroTime(c.Clock.Now()))
		if spec := lease.Spec; spec.HolderIdentity == nil || *spec.HolderIdentity != holder {
			lease.Spec.AcquireTime = now
		}
		lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &holder, now, new(int32(15))
	})
}

// WriteLease creates or changes a Service's Lease, and lets a millisecond pass.
func (c *Cluster) WriteLease(service string, change func(*coordinationv1.Lease)) {
	lease := &coordinationv1.Lease{ObjectMeta: meta(LeaseKey(service).String())}
	if stored := c.Lease(LeaseKey(service)); stored != nil {
		lease = stored.Object.DeepCopy()
	}
	change(lease)
	lease.ResourceVersion = fmt.Sprint(c.Clock.Now().UnixNano())
	c.Apply(lease)
	c.Clock.Step(time.Millisecond)
}

// Publish stores the balancer's State.
func (c *Cluster) Publish(state record.State) {
	lease := &coordinationv1.Lease{ObjectMeta: meta(c.StateKey().String())}
	lease.Annotations = map[string]string{record.StateKey: state.Encode()}
	c.Apply(lease)
}
