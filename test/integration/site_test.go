package integration

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const (
	// calm is long enough for a whole handover at the tests' timings, so a wrong move would show within it.
	calm = 7 * time.Second
)

// The deadline leaves a busy machine room, and the duration keeps an expiry well apart from an early failover.
var timings = standin.Timings{LeaseDuration: 12 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: time.Second}

// slowTimings make a handover last long enough for a test to act within it.
var slowTimings = standin.Timings{
	LeaseDuration: 20 * time.Second, RenewDeadline: 15 * time.Second, RetryPeriod: time.Second,
}

// site is a namespace with three nodes, called n1, n2 and n3 in the tests. Their real names end in the site's own
// suffix.
type site struct {
	bedtest.T
	*bed.Bed
	namespace string
	// suffix ends the real names of its nodes.
	suffix   string
	segment  *standin.Segment
	nodes    map[string]*bed.Node
	kubeVips map[string]*standin.KubeVIP
	vips     map[string]string
	// pathStart is where in its path each VIP first settled. Before that, its endpoints were still arriving one by one.
	pathStart map[string]int
}

var sites, addresses atomic.Int32

// sharedSite uses the common bed. Its nodes run kube-vip.
func sharedSite(t *testing.T) *site {
	t.Parallel()
	s := newSite(t, common.Bed)
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2", "n3")
	return s
}

// slowSite is a sharedSite whose n3 takes long to let a VIP go.
func slowSite(t *testing.T) *site {
	t.Parallel()
	s := newSite(t, common.Bed)
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2")
	s.startKubeVips(bed.KubeVIPSpec{Timings: slowTimings}, "n3")
	return s
}

// ownSite has a bed of its own, with neither the product nor kube-vip running.
func ownSite(t *testing.T) *site {
	return newSite(t, ownBed(t))
}

func newSite(t *testing.T, b *bed.Bed) *site {
	s := &site{
		T: bedtest.T{TB: t}, Bed: b, namespace: fmt.Sprint("s", sites.Add(1)), segment: &standin.Segment{},
		nodes: map[string]*bed.Node{}, kubeVips: map[string]*standin.KubeVIP{}, vips: map[string]string{},
		pathStart: map[string]int{},
	}
	s.suffix = "-" + s.namespace
	s.Must(b.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}))
	for _, short := range []string{"n1", "n2", "n3"} {
		s.addNode(short)
	}
	t.Cleanup(s.remove)
	return s
}

// remove keeps a finished test's VIPs and nodes from burdening the others on its bed.
func (s *site) remove() {
	for _, kubeVip := range s.kubeVips {
		kubeVip.Kill()
	}
	if !s.APIServer.Running() {
		return
	}
	s.deleteServices()
	for _, node := range s.nodes {
		s.Must(node.Remove(context.Background()))
	}
}

// deleteServices runs after the test's own context has ended.
func (s *site) deleteServices() {
	s.Must(s.Client.DeleteAllOf(context.Background(), &corev1.Service{}, client.InNamespace(s.namespace)))
}

func (s *site) addNode(short string) {
	s.Helper()
	node, err := s.AddNode(s.Context(), bed.NodeSpec{Name: s.name(short), Labels: pairs("site", s.namespace)})
	s.Must(err)
	s.nodes[short] = node
}

func (s *site) product(p *bed.Product, err error) *bed.Product {
	s.Helper()
	s.Must(err)
	return p
}

// name turns the short names in a text into the real ones, and short turns them back.
func (s *site) name(text string) string {
	return strings.NewReplacer("n1", "n1"+s.suffix, "n2", "n2"+s.suffix, "n3", "n3"+s.suffix).Replace(text)
}

func (s *site) short(names ...string) string {
	return strings.ReplaceAll(strings.Join(names, " "), s.suffix, "")
}

func (s *site) startKubeVips(spec bed.KubeVIPSpec, nodes ...string) {
	s.Helper()
	spec.Namespace, spec.Timings = s.namespace, cmp.Or(spec.Timings, timings)
	for _, node := range nodes {
		kubeVip, err := s.nodes[node].StartKubeVIP(s.Context(), s.segment, spec)
		s.Must(err)
		s.kubeVips[node] = kubeVip
	}
}

// addPods starts a marked pod named app-node on each node.
func (s *site) addPods(app string, nodes ...string) {
	s.Helper()
	for _, node := range nodes {
		s.Must(s.AddPod(s.Context(), bed.PodSpec{
			Namespace: s.namespace, Name: app + "-" + node, Node: s.name(node), App: app,
			Annotations: map[string]string{"kubeVipBalanceIP": "true"},
		}))
	}
}

func (s *site) setReady(pod string, ready bool) {
	s.Helper()
	s.Must(s.SetPodReady(s.Context(), s.namespace, pod, ready))
}

func newAddress() string {
	n := addresses.Add(1)
	return fmt.Sprintf("198.18.%d.%d", n/250, n%250+1)
}

// object completes a spec. By default it is "web", under policy Local, with a VIP of its own.
func (s *site) object(spec bed.ServiceSpec) *corev1.Service {
	if spec.Name == "" {
		spec.Name = "web"
	}
	if spec.VIP == "" {
		spec.VIP = newAddress()
	}
	s.vips[spec.Name] = spec.VIP
	spec.Namespace, spec.Priority = s.namespace, s.name(spec.Priority)
	return spec.Object()
}

func (s *site) addService(spec bed.ServiceSpec) *corev1.Service {
	s.Helper()
	service := s.object(spec)
	s.Must(s.Client.Create(s.Context(), service))
	return service
}

// web starts the Service "web" with a pod on each node and the priority n3, n2, n1, and waits until it is placed.
func (s *site) web(annotations ...string) {
	s.Helper()
	s.addPods("web", "n1", "n2", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2, n1", Annotations: pairs(annotations...)})
	s.settlesOn("web", "n3")
}

func pairs(keysAndValues ...string) map[string]string {
	values := map[string]string{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		values[pair[0]] = pair[1]
	}
	return values
}

func (s *site) annotate(service, key, value string) {
	s.Helper()
	s.Must(s.UpdateService(s.Context(), s.namespace, service, func(svc *corev1.Service) {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value)
	}))
}

func (s *site) optOut(service string) {
	s.Helper()
	s.Must(s.UpdateService(s.Context(), s.namespace, service, func(svc *corev1.Service) {
		delete(svc.Annotations, priority)
		delete(svc.Annotations, failback)
	}))
}
