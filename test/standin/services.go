package standin

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// kube-vip's annotations on a Service.
const (
	AddressesAnnotation     = "kube-vip.io/loadbalancerIPs"
	HostAnnotation          = "kube-vip.io/vipHost"
	LeaseNameAnnotation     = "kube-vip.io/leaseName"
	InterfaceAnnotation     = "kube-vip.io/serviceInterface"
	ForceElectionAnnotation = "kube-vip.io/forcePerServiceElection"
	UPnPAnnotation          = "kube-vip.io/forwardUPNP"
	ignoreAnnotation        = "kube-vip.io/ignore"
)

const defaultClass = "kube-vip.io/kube-vip-class"

// watched is what kube-vip believes about a Service that it has taken up.
type watched struct {
	// service is the last version that it accepted.
	service *corev1.Service
	on      Interface
	// slices has only the last one seen of each family.
	slices map[discoveryv1.AddressType]*discoveryv1.EndpointSlice
	// asleep is set from the end of its election until the Service's next change.
	asleep bool
}

// watchedServices follows events, since what kube-vip does depends on their order.
type watchedServices struct {
	mu     sync.Mutex
	byName map[cache.ObjectName]*watched
}

// serviceChanged passes over a version that kube-vip would not take up. It then goes on serving the one before.
func (k *KubeVIP) serviceChanged(service *corev1.Service) {
	on, name := k.config.Interface, cache.MetaObjectToName(service)
	if !k.config.takes(service) {
		return
	}
	if device := service.Annotations[InterfaceAnnotation]; device != "" {
		var err error
		on, err = on.Sibling(device)
		if err != nil {
			k.config.Log.Error(err, "Could not take the Service up", "service", name)
			return
		}
	}
	if w := k.watched.byName[name]; w != nil && !w.asleep && w.service.UID == service.UID {
		w.asleep, w.service = isLocal(w.service) != isLocal(service), service
		return
	}
	w := &watched{service: service, on: on, slices: map[discoveryv1.AddressType]*discoveryv1.EndpointSlice{}}
	// The only error is an unknown index. A new watch lists by name.
	keys, _ := k.slices.GetIndexer().IndexKeys(byService, name.String())
	for _, key := range slices.Sorted(slices.Values(keys)) {
		if object, found, _ := k.slices.GetStore().GetByKey(key); found {
			slice := object.(*discoveryv1.EndpointSlice)
			w.slices[slice.AddressType] = slice
		}
	}
	k.watched.byName[name] = w
}

func (k *KubeVIP) serviceDeleted(service *corev1.Service) {
	delete(k.watched.byName, cache.MetaObjectToName(service))
}

func (k *KubeVIP) sliceChanged(slice *discoveryv1.EndpointSlice) {
	if w := k.watched.byName[serviceOf(slice)]; w != nil {
		w.slices[slice.AddressType] = slice
	}
}

func (k *KubeVIP) sliceDeleted(slice *discoveryv1.EndpointSlice) {
	if w := k.watched.byName[serviceOf(slice)]; w != nil {
		w.asleep = true
	}
}

// readAfresh is for a new global leader, which only then begins to watch the Services.
func (k *KubeVIP) readAfresh() {
	k.update(func() {
		maps.DeleteFunc(k.watched.byName, func(_ cache.ObjectName, w *watched) bool { return !forcesElection(w.service) })
		for _, object := range k.services.GetStore().List() {
			if service := object.(*corev1.Service); !forcesElection(service) {
				k.serviceChanged(service)
			}
		}
	})
}

// update edits the watched Services, and has the elections brought up to date.
func (k *KubeVIP) update(edit func()) {
	k.watched.mu.Lock()
	defer k.watched.mu.Unlock()
	edit()
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

func handler[T any](k *KubeVIP, changed, deleted func(*T)) cache.ResourceEventHandler {
	call := func(handle func(*T), object any) {
		if tombstone, missed := object.(cache.DeletedFinalStateUnknown); missed {
			object = tombstone.Obj
		}
		k.update(func() { handle(object.(*T)) })
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { call(changed, object) },
		UpdateFunc: func(_, object any) { call(changed, object) },
		DeleteFunc: func(object any) { call(deleted, object) },
	}
}

func (c Config) takes(service *corev1.Service) bool {
	_, namesLease := service.Annotations[LeaseNameAnnotation]
	class := service.Spec.LoadBalancerClass
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Annotations[ignoreAnnotation] != "true" &&
		(class == nil && !c.ClassOnly || ptr.Deref(class, "") == c.Class) &&
		(!forcesElection(service) || c.ElectsOnDemand && c.Election != PerService) &&
		(!namesLease || !isLocal(service)) && len(c.addressesOf(service)) > 0
}

// hasEndpoint counts serving, not ready, endpoints: kube-vip stays with a pod that is terminating.
func (w *watched) hasEndpoint(node string) bool {
	for _, slice := range w.slices {
		for _, endpoint := range slice.Endpoints {
			if !isLocal(w.service) || ptr.Deref(endpoint.Conditions.Serving, false) &&
				ptr.Deref(endpoint.NodeName, "") == node {
				return true
			}
		}
	}
	return false
}

func serviceOf(slice *discoveryv1.EndpointSlice) cache.ObjectName {
	return cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
}

func forcesElection(service *corev1.Service) bool {
	return service.Annotations[ForceElectionAnnotation] == "true"
}

func isLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}
