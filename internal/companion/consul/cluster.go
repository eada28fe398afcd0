package consul

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// cluster holds what entries are made of, besides the Services.
type cluster struct {
	podChanged, serviceChanged func(observe.Key)
	nodesChanged               func()

	mu   sync.Mutex
	pods map[observe.Key]*corev1.Pod // only those with keys of ours
	// nodes has the addresses of the Ready nodes, internal ones first.
	nodes      map[string][]string
	readyOn    map[observe.Key]map[string][]string // by Service, then by slice
	sliceOwner map[observe.Key]observe.Key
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
		if i := slices.IndexFunc(whole.Status.Conditions, isReady); i >= 0 {
			pod.Status.Conditions = []corev1.PodCondition{whole.Status.Conditions[i]}
		}
	case *corev1.Service:
		service := trimmed.(*corev1.Service)
		for key, value := range whole.Annotations {
			if isAnnotationKey(key) {
				if service.Annotations == nil {
					service.Annotations = map[string]string{}
				}
				service.Annotations[key], service.Spec = value, whole.Spec
			}
		}
	}
}

func (c *cluster) updatePod(object client.Object, exists bool) {
	key, pod := client.ObjectKeyFromObject(object), object.(*corev1.Pod)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case exists && len(servingContainers(pod)) > 0:
		c.pods[key] = pod
	case c.pods[key] != nil:
		delete(c.pods, key)
	default:
		return
	}
	c.podChanged(key)
}

func (c *cluster) pod(key observe.Key) *corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pods[key]
}

func (c *cluster) podKeys() []observe.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.pods))
}

func (c *cluster) updateNode(object client.Object, exists bool) {
	node := object.(*corev1.Node)
	ready := slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
	var addresses []string
	for _, wanted := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if exists && ready && address.Type == wanted {
				addresses = append(addresses, address.Address)
			}
		}
	}
	c.mu.Lock()
	changed := !slices.Equal(c.nodes[node.Name], addresses)
	if delete(c.nodes, node.Name); len(addresses) > 0 {
		c.nodes[node.Name] = addresses
	}
	c.mu.Unlock()
	if changed {
		c.nodesChanged()
	}
}

func (c *cluster) readyNodes() map[string][]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.nodes)
}

func (c *cluster) updateSlice(object client.Object, exists bool) {
	key, slice := client.ObjectKeyFromObject(object), object.(*discoveryv1.EndpointSlice)
	var nodes []string
	for _, endpoint := range slice.Endpoints {
		if exists && ptr.Deref(endpoint.Conditions.Ready, true) {
			nodes = append(nodes, ptr.Deref(endpoint.NodeName, ""))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if service, known := c.sliceOwner[key]; known {
		delete(c.sliceOwner, key)
		if delete(c.readyOn[service], key.Name); len(c.readyOn[service]) == 0 {
			delete(c.readyOn, service)
		}
		c.serviceChanged(service)
	}
	if len(nodes) > 0 {
		service := observe.Key{Namespace: key.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		if c.readyOn[service] == nil {
			c.readyOn[service] = map[string][]string{}
		}
		c.sliceOwner[key], c.readyOn[service][key.Name] = service, nodes
		c.serviceChanged(service)
	}
}

func (c *cluster) nodesWithEndpoint(service observe.Key) map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := map[string]bool{}
	for _, nodes := range c.readyOn[service] {
		for _, node := range nodes {
			found[node] = true
		}
	}
	return found
}
