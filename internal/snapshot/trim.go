package snapshot

import (
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Trim drops what a Snapshot does not read. A trimmed object may be patched, but never updated.
func Trim(object any) any {
	switch object := object.(type) {
	case *corev1.Node:
		return trimNode(object)
	case *corev1.Pod:
		return trimPod(object)
	case *corev1.Service:
		return readService(trimService(object))
	case *discoveryv1.EndpointSlice:
		return trimSlice(object)
	case *coordinationv1.Lease:
		object.ManagedFields = nil
	case *v1alpha1.VIPAssignment:
		object.ManagedFields = nil
	}
	return object
}

func trimMeta(meta *metav1.ObjectMeta, keepAnnotation func(key string) bool) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion,
		Annotations: filter(meta.Annotations, keepAnnotation),
	}
}

func filter(values map[string]string, keep func(key string) bool) map[string]string {
	var kept map[string]string
	for key, value := range values {
		if keep(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func only(wanted string) func(key string) bool { return func(key string) bool { return key == wanted } }

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: trimMeta(&node.ObjectMeta, only(placement.EvacuateKey)),
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Addresses: node.Status.Addresses, DaemonEndpoints: node.Status.DaemonEndpoints},
	}
	trimmed.UID, trimmed.Labels = node.UID, node.Labels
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

func shrinkPod(object any) (any, error) {
	if pod, isPod := object.(*corev1.Pod); isPod && !kubevip.IsPod(pod) {
		return &otherPod{metav1.PartialObjectMetadata{ObjectMeta: trimPod(pod).ObjectMeta}}, nil
	}
	return Trim(object), nil
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	if kubevip.IsPod(pod) {
		pod.ManagedFields = nil
		return pod
	}
	return &corev1.Pod{ObjectMeta: trimMeta(&pod.ObjectMeta, only(placement.PodKey))}
}

func trimService(service *corev1.Service) *corev1.Service {
	trimmed := &corev1.Service{
		ObjectMeta: trimMeta(&service.ObjectMeta, func(key string) bool {
			return key == record.WakeKey || strings.HasPrefix(key, kubevip.AnnotationPrefix) || placement.IsOurKey(key)
		}),
		Spec: corev1.ServiceSpec{
			Type:                  service.Spec.Type,
			LoadBalancerIP:        service.Spec.LoadBalancerIP,
			LoadBalancerClass:     service.Spec.LoadBalancerClass,
			ExternalTrafficPolicy: service.Spec.ExternalTrafficPolicy,
		},
		Status: corev1.ServiceStatus{LoadBalancer: service.Status.LoadBalancer},
	}
	trimmed.UID, trimmed.CreationTimestamp = service.UID, service.CreationTimestamp
	trimmed.DeletionTimestamp = service.DeletionTimestamp
	return trimmed
}

func trimSlice(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	trimmed := &discoveryv1.EndpointSlice{
		ObjectMeta:  trimMeta(&slice.ObjectMeta, only("")),
		AddressType: slice.AddressType,
		Endpoints:   make([]discoveryv1.Endpoint, len(slice.Endpoints)),
	}
	trimmed.Labels = filter(slice.Labels, only(discoveryv1.LabelServiceName))
	for i, e := range slice.Endpoints {
		trimmed.Endpoints[i] = discoveryv1.Endpoint{Conditions: e.Conditions, NodeName: e.NodeName}
		if e.TargetRef != nil {
			trimmed.Endpoints[i].TargetRef = &corev1.ObjectReference{Name: e.TargetRef.Name}
		}
	}
	return trimmed
}
