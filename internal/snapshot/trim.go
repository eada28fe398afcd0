package snapshot

import (
	"maps"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Trim drops what a Snapshot does not read, and cuts what a tenant can write down to a size that does not depend on
// them. namespace is the balancer's. A trimmed object may be patched, but never updated.
func Trim(object any, namespace string) any {
	switch object := object.(type) {
	case *corev1.Node:
		return trimNode(object)
	case *corev1.Pod:
		return shrinkPod(object)
	case *corev1.Service:
		return readService(object)
	case *discoveryv1.EndpointSlice:
		return trimSlice(object)
	case *coordinationv1.Lease:
		if object.Namespace != namespace && object.Namespace != record.AgentNamespace(namespace) {
			return trimLease(object)
		}
		object.ManagedFields = nil
	case *v1alpha1.VIPAssignment:
		object.ManagedFields = nil
	case *v1alpha1.VIPPolicy:
		object.ManagedFields, object.Annotations = nil, nil
	case *corev1.Namespace:
		trimmed := &corev1.Namespace{ObjectMeta: trimMeta(&object.ObjectMeta)}
		trimmed.Labels = object.Labels
		return trimmed
	}
	return object
}

func trimMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion}
}

// pick returns nil if none of the keys is there.
func pick(values map[string]string, keys ...string) (kept map[string]string) {
	for _, key := range keys {
		if value, found := values[key]; found {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: trimMeta(&node.ObjectMeta),
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Addresses: node.Status.Addresses, DaemonEndpoints: node.Status.DaemonEndpoints},
	}
	trimmed.UID, trimmed.Labels, trimmed.Annotations = node.UID, node.Labels, pick(node.Annotations, placement.EvacuateKey)
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady || condition.Type == corev1.NodeNetworkUnavailable {
			kept := corev1.NodeCondition{Type: condition.Type, Status: condition.Status}
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, kept)
		}
	}
	return trimmed
}

// otherPod is what is kept of a pod that is not kube-vip's. An empty Pod is four times the size.
type otherPod struct{ metav1.PartialObjectMetadata }

func shrinkPod(pod *corev1.Pod) client.Object {
	if kubevip.IsPod(pod) {
		if trimmed := kubevip.Trim(pod); isSmall(trimmed) || pod.Namespace == metav1.NamespaceSystem {
			maps.Copy(trimmed.Annotations, PodMeta(pod).Annotations)
			return trimmed
		}
	}
	return &otherPod{metav1.PartialObjectMetadata{ObjectMeta: PodMeta(pod)}}
}

// PodMeta returns all that a Snapshot reads of a pod that is not kube-vip's.
func PodMeta(pod *corev1.Pod) metav1.ObjectMeta {
	meta := trimMeta(&pod.ObjectMeta)
	if placement.PodAttractsVIP(pod.Annotations) {
		meta.Annotations = map[string]string{placement.PodKey: "true"}
	}
	return meta
}

func trimService(service *corev1.Service) *corev1.Service {
	trimmed := &corev1.Service{
		ObjectMeta: trimMeta(&service.ObjectMeta),
		Spec: corev1.ServiceSpec{
			Type:                  service.Spec.Type,
			LoadBalancerIP:        clip(service.Spec.LoadBalancerIP, maxName),
			LoadBalancerClass:     service.Spec.LoadBalancerClass,
			ExternalTrafficPolicy: service.Spec.ExternalTrafficPolicy,
		},
	}
	trimmed.UID, trimmed.CreationTimestamp = service.UID, service.CreationTimestamp
	trimmed.DeletionTimestamp = service.DeletionTimestamp
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		keys := slices.Sorted(maps.Keys(service.Labels))
		trimmed.Labels = pick(service.Labels, keys[:min(len(keys), MaxLabels)]...)
	}
	trimmed.Annotations = pick(service.Annotations, append([]string{record.WakeKey}, kubevip.Keys...)...)
	for key, value := range trimmed.Annotations {
		trimmed.Annotations[key] = clip(value, maxName)
		if key == kubevip.AddressesKey {
			trimmed.Annotations[key] = clipAddresses(value)
		}
	}
	ingress := service.Status.LoadBalancer.Ingress
	for _, one := range ingress[:min(len(ingress), 2*MaxAddresses)] {
		one.Ports = nil
		trimmed.Status.LoadBalancer.Ingress = append(trimmed.Status.LoadBalancer.Ingress, one)
	}
	return trimmed
}

func trimSlice(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	trimmed := &discoveryv1.EndpointSlice{
		ObjectMeta:  trimMeta(&slice.ObjectMeta),
		AddressType: slice.AddressType,
		Endpoints:   make([]discoveryv1.Endpoint, len(slice.Endpoints)),
	}
	trimmed.Labels = pick(slice.Labels, discoveryv1.LabelServiceName)
	for i, e := range slice.Endpoints {
		trimmed.Endpoints[i] = discoveryv1.Endpoint{Conditions: e.Conditions, NodeName: e.NodeName}
		if e.TargetRef != nil {
			trimmed.Endpoints[i].TargetRef = &corev1.ObjectReference{Name: clip(e.TargetRef.Name, maxName)}
		}
	}
	return trimmed
}

func trimLease(lease *coordinationv1.Lease) *coordinationv1.Lease {
	trimmed := &coordinationv1.Lease{ObjectMeta: trimMeta(&lease.ObjectMeta), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: lease.Spec.HolderIdentity, LeaseDurationSeconds: lease.Spec.LeaseDurationSeconds,
		AcquireTime: writable(lease.Spec.AcquireTime), RenewTime: writable(lease.Spec.RenewTime),
		LeaseTransitions: lease.Spec.LeaseTransitions,
	}}
	trimmed.UID, trimmed.Labels = lease.UID, pick(lease.Labels, record.ManagedLabel)
	trimmed.Annotations = pick(lease.Annotations, record.Key)
	if trimmed.Annotations != nil {
		trimmed.Annotations[record.Key] = record.Fit(lease)
	}
	if holder := lease.Spec.HolderIdentity; holder != nil && len(*holder) > record.MaxHolder {
		trimmed.Spec.HolderIdentity = new(clip(*holder, record.MaxHolder))
	}
	return trimmed
}

// writable drops a time that would make a VIPAssignment invalid.
func writable(t *metav1.MicroTime) *metav1.MicroTime {
	if t != nil && record.IsUnwritable(t.Time) {
		return nil
	}
	return t
}
