package main

import (
	"context"
	"fmt"
	"log"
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
	// edgeNodes and groupRound describe the nodes of addNodes.
	edgeNodes  int
	groupRound time.Duration
}

// roundFor is the retry period at which so many Leases give a fixed rate of renewals. kube-vip takes whole seconds.
func roundFor(services int) time.Duration {
	return time.Duration(max(services/renewalsPerSecond, 1)) * time.Second
}

func timingsFor(round time.Duration) standin.Timings {
	return standin.Timings{LeaseDuration: 8 * round, RenewDeadline: 5 * round, RetryPeriod: round}
}

// newSite renews each Lease once in a round. It does not start the product.
func newSite(ctx context.Context, services int, round time.Duration) (*site, error) {
	b, err := bed.Start(ctx, bed.Options{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	s := &site{Bed: b, services: services, nodes: map[string]*bed.Node{}, stop: func() { cancel(); b.Stop() }}
	if err := s.populate(ctx, timingsFor(round)); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *site) populate(ctx context.Context, timings standin.Timings) (err error) {
	config := rest.CopyConfig(s.ProductConfig)
	config.ContentType = runtime.ContentTypeProtobuf
	s.bare, err = kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	for _, name := range []string{first, second, third} {
		s.nodes[name], err = s.AddNode(ctx, bed.NodeSpec{Name: name})
		if err != nil {
			return err
		}
		if err := s.nodes[name].AddKubeVIPPod(ctx, bed.KubeVIPSpec{Timings: timings}); err != nil {
			return err
		}
	}
	addService := func(ctx context.Context, i int) error { return s.addService(ctx, i, timings.LeaseDuration) }
	if err := inParallel(ctx, s.services, addService); err != nil {
		return err
	}
	s.leases, err = watchLeases(ctx, s.Clientset, namespace, s.services, timings.RetryPeriod)
	return err
}

func (s *site) startProduct(ctx context.Context, balancerFlags ...string) (err error) {
	s.webhook, err = s.StartWebhook(ctx)
	if err != nil {
		return err
	}
	s.balancer, err = s.StartBalancer(ctx, balancerFlags...)
	if err != nil {
		return err
	}
	return s.awaitAdoption(ctx)
}

func (s *site) awaitAdoption(ctx context.Context) error {
	return s.leases.awaitAll(ctx, "recorded as settled", func(lease *coordinationv1.Lease) bool {
		record, err := bed.RecordOf(lease)
		return err == nil && record.Settled.Node == first
	})
}

type step struct {
	name   string
	wanted bool
	run    func(context.Context) error
}

func (s *site) runSteps(ctx context.Context, steps []step) error {
	for _, step := range steps {
		if !step.wanted {
			continue
		}
		log.Printf("Measuring %s", step.name)
		if err := step.run(ctx); err != nil {
			s.KeepLogs()
			return fmt.Errorf("measuring %s (logs are in %s): %w", step.name, s.Dir, err)
		}
	}
	return nil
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
		Annotations: map[string]string{"kubeVipBalanceFailback": "manual"},
	}.Object()
	service.Labels = service.Spec.Selector
	for node := range s.nodes {
		pod := bed.PodSpec{Namespace: namespace, Name: podName(i, node), Node: node, App: serviceName(i)}
		if err := s.AddPod(ctx, pod); err != nil {
			return err
		}
	}
	if err := s.Client.Create(ctx, endpointSlice(i)); err != nil {
		return err
	}
	return s.addServed(ctx, service, first, duration)
}

// addServed creates a Service as kube-vip would have left it: with its address in its status, and a Lease that is held.
func (s *site) addServed(ctx context.Context, service *corev1.Service, holder string, duration time.Duration) error {
	if err := s.Client.Create(ctx, service); err != nil {
		return err
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
		{IP: service.Annotations[standin.AddressesAnnotation]},
	}
	if err := s.Client.Status().Update(ctx, service); err != nil {
		return err
	}
	return s.Client.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: "kubevip-" + service.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &holder,
			LeaseDurationSeconds: ptr.To(int32(duration.Seconds())),
			RenewTime:            ptr.To(metav1.NowMicro()),
		},
	})
}

// endpointSlice is written directly, so that the controller's own delay is in no figure.
func endpointSlice(i int, failed ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: serviceName(i), Labels: map[string]string{discoveryv1.LabelServiceName: serviceName(i)},
		},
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
