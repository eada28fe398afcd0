package syncs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// Meta names an object of the site.
func (s *Site) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Namespace, Name: name}
}

// Pod returns a pod, not yet created, whose container declares port 8080.
func (s *Site) Pod(name string, env map[string]string) *corev1.Pod {
	container := corev1.Container{Name: "app", Image: "app:1", Ports: []corev1.ContainerPort{{ContainerPort: 8080}}}
	for _, key := range slices.Sorted(maps.Keys(env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: key, Value: env[key]})
	}
	return &corev1.Pod{
		ObjectMeta: s.Meta(name), Spec: corev1.PodSpec{NodeName: "worker", Containers: []corev1.Container{container}},
	}
}

// Create creates objects.
func (s *Site) Create(objects ...client.Object) {
	s.Helper()
	for _, object := range objects {
		s.Must(s.Client.Create(s.Context(), object))
	}
}

// StartPod creates a pod, and reports it ready at some addresses.
func (s *Site) StartPod(pod *corev1.Pod, addresses ...string) {
	s.Helper()
	s.Create(pod)
	s.SetAddresses(pod.Name, addresses...)
}

// SetAddresses reports a pod ready at some addresses.
func (s *Site) SetAddresses(pod string, addresses ...string) {
	s.Helper()
	s.Must(s.setAddresses(pod, addresses...))
}

func (s *Site) setAddresses(name string, addresses ...string) error {
	pods := s.Clientset.CoreV1().Pods(s.Namespace)
	pod := &corev1.Pod{ObjectMeta: s.Meta(name), Status: corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: addresses[0],
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
	for _, address := range addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address})
	}
	patch, err := client.MergeFrom(&corev1.Pod{ObjectMeta: pod.ObjectMeta}).Data(pod)
	if err == nil {
		_, err = pods.Patch(s.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}

// RemovePod deletes a pod at once.
func (s *Site) RemovePod(name string) {
	s.Helper()
	s.Must(s.DeletePod(s.Context(), s.Namespace, name))
}

// Address returns the nth of many addresses, which nothing connects to.
func Address(n int) string { return fmt.Sprintf("198.18.%d.%d", n>>8, n&255) }

// StartPods starts ready pods named prefix-0 and so on, each at Address of its number, several at a time.
func (s *Site) StartPods(prefix string, count int, shape func(i int, pod *corev1.Pod)) {
	s.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error {
			pod := s.Pod(fmt.Sprint(prefix, "-", i), map[string]string{"SERVICE_8080_NAME": prefix})
			shape(i, pod)
			if err := s.Client.Create(s.Context(), pod); err != nil {
				return err
			}
			return s.setAddresses(pod.Name, Address(i))
		})
	}
	s.Must(group.Wait())
}

// Churn makes 1,000 changes to pods that ask to be the Consul service "churn": creations, new addresses, deletions
// and creations under an old name. After the change that has its number it calls a fault.
// It returns the pods that remain.
func (s *Site) Churn(faults map[int]func()) []corev1.Pod {
	s.Helper()
	const changes, names = 1000, 211
	steps := map[string]int{}
	for n := range changes {
		// Squares visit the names unevenly, so that at any time the pods are at all stages of their lives.
		name := fmt.Sprint("churn-", (n*n+n/7)%names)
		switch steps[name] % 4 {
		case 0:
			s.Create(s.Pod(name, map[string]string{"SERVICE_8080_NAME": "churn"}))
		case 1, 2:
			s.SetAddresses(name, Address(n))
		default:
			s.RemovePod(name)
		}
		steps[name]++
		if faults[n] != nil {
			faults[n]()
		}
	}
	pods, err := s.Clientset.CoreV1().Pods(s.Namespace).List(s.Context(), metav1.ListOptions{})
	s.Must(err)
	s.Cleanup(s.RemovePods)
	return pods.Items
}

// RemovePods spares later tests the site's pods.
func (s *Site) RemovePods() {
	s.Must(s.Client.DeleteAllOf(context.Background(), &corev1.Pod{},
		client.InNamespace(s.Namespace), client.GracePeriodSeconds(0)))
}

// Node adds a node, whose name ends in the site's namespace.
func (s *Site) Node(spec bed.NodeSpec) *bed.Node {
	s.Helper()
	spec.Name += "-" + s.Namespace
	node, err := s.AddNode(s.Context(), spec)
	s.Must(err)
	s.Cleanup(func() { s.Must(node.Remove(context.Background())) })
	return node
}

// SetIngress writes the status that a load balancer would.
func (s *Site) SetIngress(name string, ingress ...corev1.LoadBalancerIngress) {
	s.Helper()
	service := &corev1.Service{ObjectMeta: s.Meta(name)}
	s.Must(s.Client.Get(s.Context(), client.ObjectKeyFromObject(service), service))
	service.Status.LoadBalancer.Ingress = ingress
	s.Must(s.Client.Status().Update(s.Context(), service))
}

// Election writes a Service's Lease as kube-vip and the balancer would, one step at a time.
type Election struct {
	// Skew is how far the writer's clock is ahead.
	Skew time.Duration
	// Seconds is the Lease's duration.
	Seconds int32

	site         *Site
	service      string
	stopRenewing func()
}

// Election returns the election of a Service, in which nothing has happened yet.
func (s *Site) Election(service string) *Election {
	e := &Election{site: s, service: service, Seconds: 600, stopRenewing: func() {}}
	s.Cleanup(func() { e.Die() })
	return e
}

// Hold has a node take the Lease, or pick it up, and go on renewing it.
func (e *Election) Hold(node string) {
	e.site.Helper()
	e.Die()
	hold := func(lease *coordinationv1.Lease, now *metav1.MicroTime) {
		if ptr.Deref(lease.Spec.HolderIdentity, "") != node {
			lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &node, now
		}
	}
	e.site.Must(e.write(hold))
	ctx, cancel := context.WithCancel(e.site.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for bed.Sleep(ctx, 500*time.Millisecond) == nil {
			_ = e.write(hold) // kube-vip, too, just tries again
		}
	})
	e.stopRenewing = func() {
		cancel()
		renewing.Wait()
	}
}

// Die ends the renewals.
func (e *Election) Die() { e.stopRenewing() }

// Release blanks the holder.
func (e *Election) Release() {
	e.site.Helper()
	e.Die()
	e.site.Must(e.write(func(lease *coordinationv1.Lease, _ *metav1.MicroTime) { lease.Spec.HolderIdentity = ptr.To("") }))
}

// Steer writes a holder and a move, as the balancer does.
func (e *Election) Steer(holder string, move record.Move) {
	e.site.Helper()
	e.Die()
	e.site.Must(e.write(func(lease *coordinationv1.Lease, now *metav1.MicroTime) {
		move.Started, move.Stamp = *now, *now
		lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &holder, now
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, record.Key, record.Record{Move: move}.Encode())
	}))
}

func (e *Election) write(edit func(*coordinationv1.Lease, *metav1.MicroTime)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease := &coordinationv1.Lease{ObjectMeta: e.site.Meta("kubevip-" + e.service)}
		_, err := controllerutil.CreateOrUpdate(e.site.Context(), e.site.Client, lease, func() error {
			now := metav1.NewMicroTime(time.Now().Add(e.Skew).Truncate(time.Microsecond))
			lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &now, &e.Seconds
			edit(lease, &now)
			return nil
		})
		return err
	})
}
