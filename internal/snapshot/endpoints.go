package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

type endpoint struct {
	node, pod string
	ready     bool
}

func (c *Cluster) updateSlice(key Key, slice *discoveryv1.EndpointSlice, exists bool) {
	service := Key{Namespace: key.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	var current []endpoint
	if exists {
		current = readEndpoints(slice)
	}
	if owner, known := c.sliceOwner[key]; known {
		if owner == service && slices.Equal(c.endpoints[owner][key.Name], current) {
			return
		}
		c.indexPods(key, c.endpoints[owner][key.Name], false)
		delete(c.sliceOwner, key)
		if delete(c.endpoints[owner], key.Name); len(c.endpoints[owner]) == 0 {
			delete(c.endpoints, owner)
		}
		c.discard(c.planOfService[owner])
	}
	if len(current) == 0 {
		return
	}
	if c.endpoints[service] == nil {
		c.endpoints[service] = map[string][]endpoint{}
	}
	c.sliceOwner[key], c.endpoints[service][key.Name] = service, current
	c.indexPods(key, current, true)
	c.discard(c.planOfService[service])
}

func readEndpoints(slice *discoveryv1.EndpointSlice) []endpoint {
	endpoints := make([]endpoint, len(slice.Endpoints))
	for i, e := range slice.Endpoints {
		// With publishNotReadyAddresses every endpoint reads ready, but kube-vip goes by serving.
		ready := ptr.Deref(e.Conditions.Ready, true) && ptr.Deref(e.Conditions.Serving, true) && !ptr.Deref(e.Conditions.Terminating, false)
		endpoints[i] = endpoint{node: ptr.Deref(e.NodeName, ""), ready: ready}
		if e.TargetRef != nil {
			endpoints[i].pod = e.TargetRef.Name
		}
	}
	return endpoints
}

func (c *Cluster) indexPods(slice Key, endpoints []endpoint, present bool) {
	for _, e := range endpoints {
		c.byPod.set(Key{Namespace: slice.Namespace, Name: e.pod}, slice, present)
	}
}

func (c *Cluster) updatePod(key Key, pod *corev1.Pod, exists bool) {
	c.updateInstance(key, pod, exists)
	marked := exists && placement.PodAttractsVIP(pod.Annotations)
	if marked == c.markedPods.Has(key) {
		return
	}
	if marked {
		c.markedPods.Insert(key)
	} else {
		c.markedPods.Delete(key)
	}
	for slice := range c.byPod[key] {
		c.discard(c.planOfService[c.sliceOwner[slice]])
	}
}

// readyNodes returns the nodes with a ready endpoint of a Service, and those where that is a marked pod.
func (c *Cluster) readyNodes(service Key) (ready, marked sets.Set[string]) {
	ready, marked = sets.New[string](), sets.New[string]()
	for _, endpoints := range c.endpoints[service] {
		for _, e := range endpoints {
			if !e.ready {
				continue
			}
			ready.Insert(e.node)
			if c.markedPods.Has(Key{Namespace: service.Namespace, Name: e.pod}) {
				marked.Insert(e.node)
			}
		}
	}
	return ready, marked
}
