package agent

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
)

// serviceWatchLinger spares a slow API server a new listing for each heartbeat that it delays.
const serviceWatchLinger = time.Minute

// serviceWatch reads some Services and their EndpointSlices while no balancer runs. Only the loop touches its maps.
type serviceWatch struct {
	wanted sets.Set[types.NamespacedName]
	stop   context.CancelFunc
	// Each map is nil until its first listing, and has only what is wanted.
	services map[types.NamespacedName]*corev1.Service
	slices   map[types.NamespacedName]*discoveryv1.EndpointSlice
	// changed is set until the decide.Agent has been told.
	changed bool
}

// watchServices replaces the watch if other Services are wanted now.
func (l *loop) watchServices(ctx context.Context, now time.Time, keys []types.NamespacedName) {
	wanted := sets.New(keys...)
	if wanted.Len() > 0 {
		l.servicesWantedAt = now
	}
	mayBeWantedAgain := wanted.Len() == 0 && now.Sub(l.servicesWantedAt) < serviceWatchLinger
	if mayBeWantedAgain || wanted.Equal(l.services.wanted) {
		return
	}
	if l.services.stop != nil {
		l.services.stop()
	}
	// The agent keeps what it knows until the new watch has listed, unless nothing is wanted.
	w := &serviceWatch{wanted: wanted, changed: wanted.Len() == 0}
	l.services = w
	if wanted.Len() == 0 {
		return
	}
	ctx, w.stop = context.WithCancel(ctx)
	names := sets.New[string]()
	for key := range wanted {
		names.Insert(key.Name)
	}
	ofWanted := metav1.ListOptions{
		LabelSelector: discoveryv1.LabelServiceName + " in (" + strings.Join(sets.List(names), ",") + ")",
	}
	getServices := func() *rest.Request { return l.api.core.Get().Resource("services") }
	getSlices := func() *rest.Request { return l.api.discovery.Get().Resource("endpointslices") }
	services := keepWanted(ctx, l, w, &w.services, keyOf[*corev1.Service], trimService)
	endpoints := keepWanted(ctx, l, w, &w.slices, serviceOf, trimSlice)
	l.workers.Go(func() { l.api.reflect(ctx, "Services", getServices, metav1.ListOptions{}, &atomic.Bool{}, services) })
	l.workers.Go(func() { l.api.reflect(ctx, "EndpointSlices", getSlices, ofWanted, &atomic.Bool{}, endpoints) })
}

// keepWanted returns a store that has the loop keep the objects of the wanted Services in a map.
func keepWanted[T metav1.Object](ctx context.Context, l *loop, w *serviceWatch, kept *map[types.NamespacedName]T,
	service func(T) types.NamespacedName, trim func(T),
) *store[T] {
	change := func(object T, edit func()) {
		if w.wanted.Has(service(object)) {
			l.post(ctx, func(time.Time) {
				edit()
				w.changed = true
			})
		}
	}
	return &store[T]{
		trim:   trim,
		set:    func(object T) { change(object, func() { (*kept)[keyOf(object)] = object }) },
		remove: func(object T) { change(object, func() { delete(*kept, keyOf(object)) }) },
		replace: func(all []T) {
			listed := map[types.NamespacedName]T{}
			for _, object := range all {
				if w.wanted.Has(service(object)) {
					listed[keyOf(object)] = object
				}
			}
			l.post(ctx, func(time.Time) { *kept, w.changed = listed, true })
		},
	}
}

func keyOf[T metav1.Object](object T) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func serviceOf(slice *discoveryv1.EndpointSlice) types.NamespacedName {
	return types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

func trimService(service *corev1.Service) {
	service.ManagedFields, service.Labels, service.Spec.Ports, service.Spec.Selector = nil, nil, nil, nil
	maps.DeleteFunc(service.Annotations, func(key, _ string) bool { return !slices.Contains(kubevip.Keys, key) })
}

func trimSlice(slice *discoveryv1.EndpointSlice) {
	slice.ManagedFields, slice.Annotations, slice.OwnerReferences, slice.Ports = nil, nil, nil, nil
	for i, endpoint := range slice.Endpoints {
		slice.Endpoints[i] = discoveryv1.Endpoint{NodeName: endpoint.NodeName, Conditions: endpoint.Conditions}
	}
}

// tell gives the decide.Agent what has changed, once both kinds have been listed.
func (w *serviceWatch) tell(now time.Time, agent *decide.Agent) {
	isListed := w.services != nil && w.slices != nil
	if !w.changed || !isListed && w.wanted.Len() > 0 {
		return
	}
	w.changed = false
	readyOn := map[types.NamespacedName]sets.Set[string]{}
	for key := range w.wanted {
		readyOn[key] = sets.New[string]()
	}
	for _, slice := range w.slices {
		for _, endpoint := range slice.Endpoints {
			if endpoint.NodeName != nil && kubevip.IsReady(endpoint.Conditions) {
				readyOn[serviceOf(slice)].Insert(*endpoint.NodeName)
			}
		}
	}
	services := make(map[types.NamespacedName]decide.Service, w.wanted.Len())
	for key := range w.wanted {
		services[key] = readService(w.services[key], readyOn[key])
	}
	agent.SetServices(now, services)
}

func readService(service *corev1.Service, readyOn sets.Set[string]) (read decide.Service) {
	if service == nil || service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return read
	}
	read.Addresses = kubevip.ServedAddresses(service)
	for _, asked := range kubevip.Addresses(service) {
		if ip, err := netip.ParseAddr(asked); err == nil {
			read.Addresses = append(read.Addresses, ip)
		}
	}
	if kubevip.NeedsLocalEndpoint(service) {
		read.ReadyOn = sets.List(readyOn)
	}
	return read
}
