package standin_test

import (
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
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
		"a shared address stays behind until a restart": sharedAddressStaysBehind,
		"an address is deleted before it is added":      deletesBeforeItAdds,
		"a removed address comes back":                  addsBack,
		"a Local Service may not name its Lease":        refusesLeaseNameUnderLocal,
		"the global leader has every address":           electsGlobally,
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
	first := f.start(standin.Config{Node: "n1", GlobalElection: true})
	f.addService(bed.ServiceSpec{Name: "web", VIP: vip}, "n1", "n2")
	f.awaitHolders(vip, "n1")
	f.start(standin.Config{Node: "n2", GlobalElection: true})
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
