package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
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

func (s *site) record(service string) bed.Record {
	s.Helper()
	record, err := s.Record(s.Context(), s.namespace, service)
	s.Must(err)
	return record
}

func (s *site) requestsSince(since time.Time) []bed.Request {
	s.Helper()
	requests, err := s.ProductRequests(since)
	s.Must(err)
	return requests
}

func (s *site) wroteNoLease(since time.Time) {
	s.Helper()
	for _, request := range s.requestsSince(since) {
		if request.IsWrite() && request.Resource == "leases" && request.Namespace == s.namespace {
			s.Errorf("the product wrote a Lease: %v", request)
		}
	}
}

// lease returns an empty one if there is none.
func (s *site) lease(name string) *coordinationv1.Lease {
	s.Helper()
	lease := &coordinationv1.Lease{}
	s.Must(client.IgnoreNotFound(s.Client.Get(s.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, lease)))
	return lease
}

// isOn asks the network, not the Lease.
func (s *site) isOn(service, node string) func() error {
	return func() error {
		return bedtest.Equal("nodes with the VIP of "+service, s.short(s.segment.Holders(s.vips[service])...), node)
	}
}

// settlesOn also waits until the node has the Lease for good, and the balancer has noted that.
func (s *site) settlesOn(service, node string) {
	s.Helper()
	s.Eventually(s.isOn(service, node))
	s.Eventually(s.noLeaseIsBeingReleased)
	s.Eventually(s.holderIs(service, node))
	s.Eventually(func() error {
		record, err := s.Record(s.Context(), s.namespace, service)
		return errors.Join(err, bedtest.Equal("the node that "+service+" settled on", s.short(record.Settled.Node), node))
	})
	s.startPath(service)
}

// noLeaseIsBeingReleased matters because client-go's release blanks a Lease even if another node has taken it since.
func (s *site) noLeaseIsBeingReleased() error {
	for node, kubeVip := range s.kubeVips {
		if kubeVip.IsReleasing() {
			return fmt.Errorf("kube-vip on %s is still releasing a Lease", node)
		}
	}
	return nil
}

func (s *site) startPath(service string) {
	if _, started := s.pathStart[service]; !started {
		s.pathStart[service] = len(s.segment.Path(s.vips[service])) - 1
	}
}

func (s *site) tookPath(service, path string) {
	s.Helper()
	s.Must(bedtest.Equal("path of "+service, s.short(s.segment.Path(s.vips[service])[s.pathStart[service]:]...), path))
}

func (s *site) holderIs(service, holder string) func() error {
	return func() error {
		got, err := s.LeaseHolder(s.Context(), s.namespace, service)
		if err != nil {
			return err
		}
		return bedtest.Equal("holder of "+service, s.short(got), holder)
	}
}

// events returns a Service's Events with one reason, and notes their notes.
func (s *site) events(service, reason string) []eventsv1.Event {
	s.Helper()
	events, err := s.ServiceEvents(s.Context(), s.namespace, service)
	s.Must(err)
	return slices.DeleteFunc(events, func(event eventsv1.Event) bool { return event.Reason != reason })
}

func (s *site) notes(service, reason string) (notes []string) {
	s.Helper()
	for _, event := range s.events(service, reason) {
		notes = append(notes, s.short(event.Note))
	}
	return notes
}

func (s *site) getsEvent(service, reason, words string) {
	s.Helper()
	s.Eventually(func() error {
		notes := strings.Join(s.notes(service, reason), "\n")
		what := fmt.Sprintf("%q among the %s Events %q", words, reason, notes)
		return bedtest.Equal(what, strings.Contains(notes, words), true)
	})
}
