// Package consul tests consul-sync against a real API server and a real Consul agent, under the ServiceAccount
// of its manifest. Each test has a namespace, an agent and a sync of its own.
package consul

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

func TestMain(m *testing.M) { syncs.Main(m) }

type keys = map[string]string

type site struct {
	*syncs.Site
	consul  *syncs.Consul
	markers int
}

func newSite(t *testing.T, settings ...string) *site {
	t.Parallel()
	s := &site{Site: syncs.NewSite(t)}
	s.consul = s.StartConsul(settings...)
	return s
}

// expect waits until a service has just these instances, each as "address:port status", and returns them.
func (s *site) expect(service string, want ...string) (found []*api.ServiceEntry) {
	s.Helper()
	slices.Sort(want)
	s.Eventually(func() (err error) {
		found, err = s.consul.Instances(service)
		if err != nil {
			return err
		}
		var got []string
		for _, instance := range found {
			status := "unchecked"
			if len(instance.Checks) > 0 {
				status = instance.Checks.AggregatedStatus()
			}
			got = append(got, net.JoinHostPort(instance.Service.Address, strconv.Itoa(instance.Service.Port))+" "+status)
		}
		slices.Sort(got)
		return bedtest.Differs(want, got)
	})
	return found
}

// resolves checks Consul's DNS, which has no delay of its own.
func (s *site) resolves(service string, want ...string) {
	s.Helper()
	got, err := s.consul.Lookup(service)
	s.Must(err, bedtest.Differs(want, got))
}

// settle returns once the sync has dealt with a pod and a Service that are newer than everything else.
func (s *site) settle() {
	s.Helper()
	s.markers++
	name := fmt.Sprint("marker-", s.markers)
	s.StartPod(s.Pod(name, keys{"SERVICE_8080_NAME": name}), "192.0.2.255")
	service := s.addService(name, keys{"SERVICE_80_NAME": name}, func(*corev1.ServiceSpec) {})
	s.expect(name, "192.0.2.255:8080 passing", service.Spec.ClusterIP+":80 critical")
}

// addService creates a Service with the ports 80 and 443.
func (s *site) addService(name string, annotations keys, shape func(*corev1.ServiceSpec)) *corev1.Service {
	s.Helper()
	service := &corev1.Service{ObjectMeta: s.Meta(name)}
	service.Annotations = annotations
	service.Spec.Ports = []corev1.ServicePort{{Name: "http", Port: 80}, {Name: "https", Port: 443}}
	shape(&service.Spec)
	s.Create(service)
	return service
}

func (s *site) annotate(service string, edit func(annotations keys)) {
	s.Helper()
	s.Must(s.UpdateService(s.Context(), s.Namespace, service, func(service *corev1.Service) { edit(service.Annotations) }))
}

func (s *site) endpoints(service string, nodes ...string) {
	s.Helper()
	s.Must(s.SetEndpoints(s.Context(), s.Namespace, service, nodes...))
}

// warned waits for a Warning on an object whose note has all the texts.
func (s *site) warned(object, reason string, texts ...string) {
	s.Helper()
	s.Eventually(func() error {
		events, err := s.Clientset.EventsV1().Events(s.Namespace).List(s.Context(), metav1.ListOptions{
			FieldSelector: "type=Warning,regarding.name=" + object + ",reason=" + reason,
		})
		if err != nil {
			return err
		}
		var notes []string
		for _, event := range events.Items {
			missing := func(text string) bool { return !strings.Contains(event.Note, text) }
			if event.Regarding.UID != "" && !slices.ContainsFunc(texts, missing) {
				return nil
			}
			notes = append(notes, event.Note)
		}
		return fmt.Errorf("no %s on %s has %q: %q", reason, object, texts, notes)
	})
}

// register writes an entry as another owner would.
func (s *site) register(node, id, service, address string, meta keys) {
	s.Helper()
	_, err := s.consul.Client.Raw().Write("/v1/catalog/register", map[string]any{
		"Node": node, "Address": "127.0.0.1", "SkipNodeUpdate": true,
		"Service": map[string]any{"ID": id, "Service": service, "Address": address, "Port": 1, "Meta": meta},
	}, nil, nil)
	s.Must(err)
}

// versions returns when each instance of some services, and each of its checks, was created and last changed.
func (s *site) versions(services ...string) map[string][2]uint64 {
	s.Helper()
	versions := map[string][2]uint64{}
	for _, service := range services {
		found, err := s.consul.Instances(service)
		s.Must(err)
		if len(found) == 0 {
			s.Fatalf("%s has no instance", service)
		}
		for _, instance := range found {
			id := instance.Node.Node + "/" + instance.Service.ID
			versions[id] = [2]uint64{instance.Service.CreateIndex, instance.Service.ModifyIndex}
			for _, check := range instance.Checks {
				versions[id+"/"+check.CheckID] = [2]uint64{check.CreateIndex, check.ModifyIndex}
			}
		}
	}
	return versions
}
