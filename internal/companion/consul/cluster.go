package consul

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubectl/pkg/util/podutils"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// watch sets up the stores of what entries are made of, besides the Services.
func (s *syncer) watch(ctx context.Context) error {
	var podErr, nodeErr, sliceErr error
	s.podStore, podErr = observe.Watch(ctx, s.observer, &corev1.Pod{}, nil, s.podChanged)
	s.nodeStore, nodeErr = observe.Watch(ctx, s.observer, &corev1.Node{}, nil, s.nodeChanged)
	s.sliceStore, sliceErr = observe.Watch(ctx, s.observer, &discoveryv1.EndpointSlice{}, sliceIndex, s.sliceChanged)
	return errors.Join(podErr, nodeErr, sliceErr)
}

// restore keeps in the cache what entries are made of.
func restore(trimmed, whole any) {
	switch whole := whole.(type) {
	case *corev1.Pod:
		containers := servingContainers(whole)
		if len(containers) == 0 {
			return
		}
		pod := trimmed.(*corev1.Pod)
		pod.UID, pod.DeletionTimestamp = whole.UID, whole.DeletionTimestamp
		pod.Annotations = map[string]string{networkStatusKey: whole.Annotations[networkStatusKey]}
		pod.Spec = corev1.PodSpec{NodeName: whole.Spec.NodeName, Containers: containers}
		pod.Status = corev1.PodStatus{Phase: whole.Status.Phase, PodIPs: whole.Status.PodIPs}
		if podutils.IsPodReady(whole) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
	case *corev1.Service:
		service := trimmed.(*corev1.Service)
		for key, value := range whole.Annotations {
			if isAnnotationKey(key) {
				metav1.SetMetaDataAnnotation(&service.ObjectMeta, key, value)
				service.Spec = whole.Spec
			}
		}
	}
}

func hasKeys(pod *corev1.Pod) bool { return pod != nil && len(servingContainers(pod)) > 0 }

func (s *syncer) podChanged(before, after *corev1.Pod) {
	if hasKeys(before) || hasKeys(after) {
		s.pods.backlog.Add(client.ObjectKeyFromObject(cmp.Or(after, before)))
	}
}

func (s *syncer) podsWithKeys() []observe.Key {
	return slices.DeleteFunc(s.podStore.Keys(), func(key observe.Key) bool { return !hasKeys(s.podStore.Get(key)) })
}

// readyAddresses returns a node's addresses if it is Ready, internal ones first.
func readyAddresses(node *corev1.Node) (addresses []string) {
	ready := node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	if !ready {
		return nil
	}
	for _, wanted := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if address.Type == wanted {
				addresses = append(addresses, address.Address)
			}
		}
	}
	return addresses
}

func (s *syncer) nodeChanged(before, after *corev1.Node) {
	if !slices.Equal(readyAddresses(before), readyAddresses(after)) {
		s.services.backlog.AddAll(s.services.keys())
	}
}

func serviceOf(slice *discoveryv1.EndpointSlice) observe.Key {
	return observe.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

func sliceIndex(slice *discoveryv1.EndpointSlice) string { return serviceOf(slice).String() }

func (s *syncer) sliceChanged(before, after *discoveryv1.EndpointSlice) {
	// The label can change, so these may be two Services.
	s.services.backlog.Add(serviceOf(cmp.Or(before, after)))
	s.services.backlog.Add(serviceOf(cmp.Or(after, before)))
}

func (s *syncer) nodesWithEndpoint(service observe.Key) sets.Set[string] {
	nodes := sets.New[string]()
	for _, slice := range s.sliceStore.Find(observe.Index, service.String()) {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				nodes.Insert(ptr.Deref(endpoint.NodeName, ""))
			}
		}
	}
	return nodes
}
