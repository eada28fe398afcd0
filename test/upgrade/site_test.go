// Package upgrade tests that this build takes over from the earlier releases. "make test-upgrade" builds those.
package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const namespace = metav1.NamespaceDefault

var (
	timings = standin.Timings{LeaseDuration: 12 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: time.Second}
	// A handover from a node with these outlasts the upgrade.
	slowTimings = standin.Timings{
		LeaseDuration: 40 * time.Second, RenewDeadline: 30 * time.Second, RetryPeriod: time.Second,
	}
)

// thisBuild stands where a release is wanted: the bed takes empty paths for the repository and its binary.
var thisBuild = bedtest.Release{}

// fromEachRelease runs a test for each release, all side by side.
func fromEachRelease(t *testing.T, test func(*testing.T, bedtest.Release)) {
	t.Parallel()
	for _, release := range bedtest.Releases(t) {
		t.Run("from "+release.Version, func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

type site struct {
	bedtest.T
	*bed.Bed
	segment           standin.Segment
	nodes             map[string]*bed.Node
	kubeVips          map[string]*standin.KubeVIP
	vips              map[string]string
	webhook, balancer *bed.Product
}

func newSite(t *testing.T) *site {
	return &site{
		T: bedtest.T{TB: t}, Bed: bedtest.Start(t, bed.Options{NoManifest: true}),
		nodes: map[string]*bed.Node{}, kubeVips: map[string]*standin.KubeVIP{}, vips: map[string]string{},
	}
}

func (s *site) addNode(name string, timings standin.Timings) {
	s.Helper()
	node, err := s.AddNode(s.Context(), bed.NodeSpec{Name: name})
	s.Must(err)
	s.nodes[name] = node
	s.kubeVips[name], err = node.StartKubeVIP(s.Context(), &s.segment, bed.KubeVIPSpec{Timings: timings})
	s.Must(err)
}

// run applies a release's manifest and starts its binary. As in a rolling update, a balancer that still runs stops
// only once the new one is ready.
func (s *site) run(release bedtest.Release) {
	s.Helper()
	s.Must(s.Install(s.Context(), filepath.Join(release.Source, bed.ManifestPath)))
	s.ProductPath = release.Binary
	if s.webhook != nil && s.webhook.Running() {
		s.Must(s.webhook.Stop())
	}
	oldBalancer := s.balancer
	var err error
	s.webhook, err = s.StartWebhook(s.Context())
	s.Must(err)
	s.balancer, err = s.StartBalancer(s.Context(), "--leader-elect")
	s.Must(err)
	if oldBalancer != nil && oldBalancer.Running() {
		s.Must(oldBalancer.Stop())
	}
	s.MetricBecomes(s.balancer, 1, "leader")
}

// addService gives a Service an endpoint on each node of its priority, and waits until it is on the first.
func (s *site) addService(name, failback string, priority ...string) {
	s.Helper()
	s.vips[name] = fmt.Sprint("192.0.2.", len(s.vips)+1)
	s.setEndpoints(name, priority...)
	_, err := s.AddService(s.Context(), bed.ServiceSpec{
		Namespace: namespace, Name: name, VIP: s.vips[name], Priority: strings.Join(priority, ", "),
		Annotations: map[string]string{"kubeVipBalanceFailback": failback},
	})
	s.Must(err)
	s.settlesOn(name, priority[0])
}

func (s *site) setEndpoints(service string, nodes ...string) {
	s.Helper()
	s.Must(s.SetEndpoints(s.Context(), namespace, service, nodes...))
}

func (s *site) settlesOn(service, node string) {
	s.Helper()
	s.Eventually(func() error {
		record, err := s.Record(s.Context(), namespace, service)
		return errors.Join(err,
			bedtest.Differs([]string{node}, s.segment.Holders(s.vips[service])),
			bedtest.Equal("the node that "+service+" settled on", record.Settled.Node, node))
	})
}

func (s *site) record(service string) bed.Record {
	s.Helper()
	record, err := s.Record(s.Context(), namespace, service)
	s.Must(err)
	return record
}

func (s *site) holderIs(service, want string) func() error {
	return func() error {
		holder, err := s.LeaseHolder(s.Context(), namespace, service)
		return errors.Join(err, bedtest.Equal("the holder of "+service, holder, want))
	}
}

func (s *site) countEvents(service, reason string) (count int) {
	s.Helper()
	events, err := s.ServiceEvents(s.Context(), namespace, service)
	s.Must(err)
	for _, event := range events {
		if event.Reason == reason {
			count++
		}
	}
	return count
}

func (s *site) isSilent(node string) func() error {
	return func() error {
		leases := s.Clientset.CoordinationV1().Leases(bed.ProductNamespace)
		lease, err := leases.Get(s.Context(), "kube-vip-balancer-state", metav1.GetOptions{})
		if err != nil {
			return err
		}
		var state struct{ Silent map[string]any }
		err = json.Unmarshal([]byte(lease.Annotations["kube-vip-balancer.io/state"]), &state)
		return errors.Join(err, bedtest.Equal(node+" is stored as silent", state.Silent[node] != nil, true))
	}
}
