package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const (
	namespace            = metav1.NamespaceDefault
	first, second, third = "n3", "n2", "n1"
	priority             = first + ", " + second + ", " + third
	// As many as the balancer has workers.
	parallelism = 16
	patience    = 3 * time.Minute
)

// site is a cluster whose Services each have a pod on every node, and their VIP on the first.
type site struct {
	*bed.Bed
	services          int
	nodes             map[string]*bed.Node
	leases            *leases
	webhook, balancer *bed.Product
	// bare has the product's rights and encoding.
	bare *kubernetes.Clientset
	stop func()
}

func newSite(ctx context.Context, services int) (*site, error) {
	b, err := bed.Start(ctx, bed.Options{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	s := &site{Bed: b, services: services, nodes: map[string]*bed.Node{}, stop: func() { cancel(); b.Stop() }}
	if err := s.populate(ctx); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *site) populate(ctx context.Context) (err error) {
	config := rest.CopyConfig(s.ProductConfig)
	config.ContentType = runtime.ContentTypeProtobuf
	if s.bare, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	round := time.Duration(s.services/renewalsPerSecond) * time.Second
	timings := standin.Timings{LeaseDuration: 8 * round, RenewDeadline: 5 * round, RetryPeriod: round}
	for _, name := range []string{first, second, third} {
		if s.nodes[name], err = s.AddNode(ctx, bed.NodeSpec{Name: name}); err != nil {
			return err
		}
		if err := s.nodes[name].AddKubeVIPPod(ctx, bed.KubeVIPSpec{Timings: timings}); err != nil {
			return err
		}
	}
	if err := inParallel(ctx, s.services, func(ctx context.Context, i int) error { return s.addService(ctx, i, timings.LeaseDuration) }); err != nil {
		return err
	}
	if s.leases, err = watchLeases(ctx, s.Clientset, s.services); err != nil {
		return err
	}
	if s.webhook, err = s.StartWebhook(ctx); err != nil {
		return err
	}
	if s.balancer, err = s.StartBalancer(ctx, "--leader-elect"); err != nil {
		return err
	}
	return s.awaitAdoption(ctx)
}

func (s *site) awaitAdoption(ctx context.Context) error {
	return s.leases.awaitAll(ctx, "recorded as settled", func(lease *coordinationv1.Lease) bool { return record.Read(lease).Settled.Node == first })
}

func serviceName(i int) string          { return fmt.Sprint("web-", i) }
func leaseName(i int) string            { return "kubevip-" + serviceName(i) }
func podName(i int, node string) string { return serviceName(i) + "-" + node }

func address(network byte, i int) string {
	return netip.AddrFrom4([4]byte{10, network, byte(i >> 8), byte(i)}).String()
}

func (s *site) addService(ctx context.Context, i int, duration time.Duration) error {
	// A return would be a second write, which the count for each failover must not include.
	service := bed.ServiceSpec{
		Namespace: namespace, Name: serviceName(i), VIP: address(1, i), Priority: priority,
		Annotations: map[string]string{placement.FailbackKey: "manual"},
	}.Object()
	service.Labels = service.Spec.Selector
	if err := s.Client.Create(ctx, service); err != nil {
		return err
	}
	for node := range s.nodes {
		if err := s.AddPod(ctx, bed.PodSpec{Namespace: namespace, Name: podName(i, node), Node: node, App: serviceName(i)}); err != nil {
			return err
		}
	}
	if err := s.Client.Create(ctx, endpointSlice(i)); err != nil {
		return err
	}
	return s.Client.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: leaseName(i)},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: ptr.To(first), LeaseDurationSeconds: ptr.To(int32(duration.Seconds())), RenewTime: ptr.To(metav1.NowMicro()),
		},
	})
}

// endpointSlice is written directly, so that the controller's own delay is in no figure.
func endpointSlice(i int, failed ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: serviceName(i), Labels: map[string]string{discoveryv1.LabelServiceName: serviceName(i)}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	for n, node := range []string{first, second, third} {
		ready := !slices.Contains(failed, node)
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{address(byte(10+n), i)},
			NodeName:   &node,
			Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &ready},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: podName(i, node)},
		})
	}
	return slice
}

func (s *site) failEndpoints(ctx context.Context, i int, failed ...string) error {
	return s.Client.Update(ctx, endpointSlice(i, failed...))
}

func inParallel(ctx context.Context, count int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}
