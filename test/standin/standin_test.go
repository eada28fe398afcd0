package standin_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const (
	vip, otherVIP = "10.0.0.1", "10.0.0.2"
	arpRate       = 100 * time.Millisecond
)

// The product has to live with each of these, so a stand-in without them would let wrong code pass.
func TestItHasTheFaultsOfKubeVIP(t *testing.T) {
	b := bedtest.Start(t, bed.Options{NoManifest: true})
	for name, test := range map[string]func(*fixture){
		"a shared address stays behind until a restart":                  sharedAddressStaysBehind,
		"an address is deleted before it is added":                       deletesBeforeItAdds,
		"a removed address comes back":                                   addsBack,
		"a Local Service may not name its Lease":                         refusesLeaseNameUnderLocal,
		"only the last slice counts, and deleting one ends the election": judgesByTheLastSlice,
		"a change of policy ends the election":                           sleepsAtAChangeOfPolicy,
		"a former LoadBalancer keeps its address":                        keepsAFormerLoadBalancer,
		"a node passes over what is not for it":                          passesOver,
		"the global leader has every address":                            electsGlobally,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{T: bedtest.T{TB: t}, bed: b}
			namespace, err := b.AddNamespace(t.Context(), "standin")
			f.Must(err)
			f.namespace = namespace
			test(f)
		})
	}
}

func sharedAddressStaysBehind(f *fixture) {
	first := f.start(standin.Config{Node: "n1"})
	f.start(standin.Config{Node: "n2"})
	services := map[string]string{"tcp": vip, "udp": vip, "single": otherVIP}
	for name, address := range services {
		f.addService(bed.ServiceSpec{Name: name, VIP: address}, "n1")
	}
	f.awaitHolders(vip, "n1")
	f.awaitHolders(otherVIP, "n1")
	for _, name := range []string{"tcp", "udp", "single"} {
		f.Must(f.bed.SetEndpoints(f.Context(), f.namespace, name, "n2"))
	}
	f.awaitHolders(otherVIP, "n2")
	f.awaitHolders(vip, "n1", "n2")
	first.Stop()
	f.awaitHolders(vip, "n2")
}

func deletesBeforeItAdds(f *fixture) {
	f.Must(f.segment.Interface("n1").Add(netip.MustParseAddr(vip)))
	f.start(standin.Config{Node: "n1"})
	f.addService(bed.ServiceSpec{Name: "web", VIP: vip}, "n1")
	f.Eventually(func() error { return bedtest.Differs([]string{"n1", "n1"}, f.segment.Path(vip)) })
}

func addsBack(f *fixture) {
	f.start(standin.Config{Node: "n1"})
	f.addService(bed.ServiceSpec{Name: "web", VIP: vip}, "n1")
	f.awaitHolders(vip, "n1")
	f.segment.Unplug("n1")
	f.awaitHolders(vip, "n1")
}

func refusesLeaseNameUnderLocal(f *fixture) {
	f.start(standin.Config{Node: "n1"})
	named := map[string]string{"kube-vip.io/leaseName": "mine"}
	f.addService(bed.ServiceSpec{Name: "local", VIP: vip, Annotations: named}, "n1")
	f.addService(bed.ServiceSpec{
		Name: "cluster", VIP: otherVIP, Annotations: named, Policy: corev1.ServiceExternalTrafficPolicyCluster,
	}, "n1")
	f.awaitHolders(otherVIP, "n1")
	if path := f.segment.Path(vip); len(path) > 0 {
		f.Errorf("the Local Service's address went to %v, want no node", path)
	}
}

func electsGlobally(f *fixture) {
	first := f.start(standin.Config{Node: "n1", Election: standin.Global})
	f.addService(bed.ServiceSpec{Name: "web", VIP: vip}, "n1", "n2")
	f.awaitHolders(vip, "n1")
	f.start(standin.Config{Node: "n2", Election: standin.Global})
	f.addService(bed.ServiceSpec{Name: "dns", VIP: otherVIP}, "n1", "n2")
	f.awaitHolders(otherVIP, "n1")
	first.Stop()
	f.awaitHolders(vip, "n2")
	f.awaitHolders(otherVIP, "n2")

	leases, err := f.bed.Clientset.CoordinationV1().Leases(f.namespace).List(f.Context(), metav1.ListOptions{})
	f.Must(err)
	if len(leases.Items) > 0 {
		f.Errorf("the Services have %d Leases of their own, want none", len(leases.Items))
	}
}

func judgesByTheLastSlice(f *fixture) {
	f.start(standin.Config{Node: "n1"})
	f.addService(bed.ServiceSpec{Name: "web", VIP: vip}, "n1")
	f.awaitHolders(vip, "n1")
	empty := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, ObjectMeta: metav1.ObjectMeta{
		Namespace: f.namespace, Name: "empty", Labels: map[string]string{discoveryv1.LabelServiceName: "web"},
	}}
	f.Must(f.bed.Client.Create(f.Context(), empty))
	f.awaitHolders(vip)
	f.Must(f.bed.SetEndpoints(f.Context(), f.namespace, "web", "n1"))
	f.awaitHolders(vip, "n1")
	f.Must(f.bed.Client.Delete(f.Context(), empty))
	f.sleepsUntilAChange()
}

func sleepsAtAChangeOfPolicy(f *fixture) {
	f.start(standin.Config{Node: "n1"})
	f.addService(bed.ServiceSpec{Name: "web", VIP: vip, Policy: corev1.ServiceExternalTrafficPolicyCluster}, "n1")
	f.awaitStatus()
	f.edit(func(s *corev1.Service) { s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal })
	f.sleepsUntilAChange()
}

func keepsAFormerLoadBalancer(f *fixture) {
	kubeVIP := f.start(standin.Config{Node: "n1"})
	f.addService(bed.ServiceSpec{Name: "web", VIP: vip}, "n1")
	f.awaitStatus()
	f.edit(func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeClusterIP })
	f.addService(bed.ServiceSpec{Name: "later", VIP: otherVIP}, "n1")
	f.awaitHolders(otherVIP, "n1")
	f.Must(bedtest.Differs([]string{"n1"}, f.segment.Holders(vip)))
	kubeVIP.Stop()
	f.awaitHolders(vip)
}

func passesOver(f *fixture) {
	f.start(standin.Config{Node: "n1", ElectsOnDemand: true})
	f.start(standin.Config{Node: "n2", Class: "edge", ClassOnly: true})
	f.addService(bed.ServiceSpec{Name: "classless", VIP: vip}, "n2")
	f.addService(bed.ServiceSpec{Name: "classy", VIP: vip, Class: "edge"}, "n1")
	for key, value := range map[string]string{
		standin.ForceElectionAnnotation: "true", standin.InterfaceAnnotation: "eth1",
	} {
		f.addService(bed.ServiceSpec{Name: "x" + value, VIP: vip, Annotations: map[string]string{key: value}}, "n1")
	}
	f.addService(bed.ServiceSpec{Name: "later", VIP: otherVIP, Class: "edge"}, "n1", "n2")
	f.awaitHolders(otherVIP, "n2")
	f.Must(bedtest.Differs(nil, f.segment.Path(vip)))
}

// A fixture is one test's namespace and segment.
type fixture struct {
	bedtest.T
	bed       *bed.Bed
	namespace string
	segment   standin.Segment
}

func (f *fixture) start(config standin.Config) *standin.KubeVIP {
	config.API, config.Namespace, config.Interface = f.bed.Config, f.namespace, f.segment.Interface(config.Node)
	config.ARPRate = arpRate
	kubeVIP, err := standin.Start(f.Context(), config)
	f.Must(err)
	f.Cleanup(kubeVIP.Kill)
	return kubeVIP
}

func (f *fixture) addService(spec bed.ServiceSpec, endpoints ...string) {
	spec.Namespace = f.namespace
	_, err := f.bed.AddService(f.Context(), spec)
	f.Must(err)
	f.Must(f.bed.SetEndpoints(f.Context(), f.namespace, spec.Name, endpoints...))
}

func (f *fixture) awaitHolders(address string, want ...string) {
	f.Helper()
	f.Eventually(func() error { return bedtest.Differs(want, f.segment.Holders(address)) })
}

func (f *fixture) edit(change func(*corev1.Service)) {
	f.Must(f.bed.UpdateService(f.Context(), f.namespace, "web", change))
}

// awaitStatus lets the stand-in's own writes pass, each of which is a change to the Service.
func (f *fixture) awaitStatus() {
	f.Eventually(func() error {
		service, err := f.bed.Clientset.CoreV1().Services(f.namespace).Get(f.Context(), "web", metav1.GetOptions{})
		return errors.Join(err, bedtest.Equal("addresses in the status", len(service.Status.LoadBalancer.Ingress), 1))
	})
}

func (f *fixture) sleepsUntilAChange() {
	f.Helper()
	f.awaitHolders(vip)
	f.Throughout(time.Second, func() error { return bedtest.Differs(nil, f.segment.Holders(vip)) })
	f.edit(func(s *corev1.Service) { s.Annotations["any"] = "change" })
	f.awaitHolders(vip, "n1")
}
