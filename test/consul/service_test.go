package consul

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

func TestAServiceIsUpdatedInPlaceAndGoesWithItsAnnotation(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	service := s.addService("web", keys{
		"SERVICE_80_NAME": "shop.web", "SERVICE_80_TAGS": "v1, blue ,",
		"SERVICE_443_NAME_ui": "portal", "SERVICE_443_TAGS_ui": "protocol:UI",
	}, func(*corev1.ServiceSpec) {})
	ip := service.Spec.ClusterIP
	s.expect("shop-web", ip+":80 critical")
	s.resolves("shop-web")

	s.endpoints("web", "worker")
	before := s.expect("shop-web", ip+":80 passing")[0].Service
	s.expect("IUI_portal", ip+":443 passing")
	s.resolves("blue.shop-web", ip)
	_, records, err := s.consul.Resolver().LookupSRV(s.Context(), "", "", "IUI_portal.service.consul.")
	s.Must(err)
	if len(records) != 1 || records[0].Port != 443 {
		t.Errorf("SRV records: %v", records)
	}
	// Every later release must recognise this entry.
	s.Must(
		bedtest.Differs("service:"+s.Namespace+":web:80:ipv4", before.ID),
		bedtest.Differs([]string{"v1", "blue"}, before.Tags),
		bedtest.Differs(keys{"kube-vip-balancer-format": "1", "k8s-namespace": s.Namespace, "k8s-name": "web"}, before.Meta),
	)

	s.annotate("web", func(annotations keys) { annotations["SERVICE_80_TAGS"] = "v2" })
	s.Eventually(func() error {
		after := s.expect("shop-web", ip+":80 passing")[0].Service
		s.Must(bedtest.Differs(before.CreateIndex, after.CreateIndex))
		return bedtest.Differs([]string{"v2"}, after.Tags)
	})

	s.annotate("web", func(annotations keys) { annotations["SERVICE_80_NAME"] = "store" })
	s.Must(bedtest.Differs(before.ID, s.expect("store", ip+":80 passing")[0].Service.ID))
	s.expect("shop-web")

	s.annotate("web", func(annotations keys) { delete(annotations, "SERVICE_80_NAME") })
	s.expect("store")
	s.warned("web", "ConsulKeyMalformed", "SERVICE_80_NAME is missing")
	s.annotate("web", func(annotations keys) { clear(annotations) })
	s.expect("IUI_portal")
}

func TestNoChangeOfAServiceWaitsForAResync(t *testing.T) {
	s := newSite(t)
	s.consul.Sync("--resync-interval=1h").Run()
	service := s.addService("web", keys{"SERVICE_80_NAME": "web"}, func(*corev1.ServiceSpec) {})
	for i := range 30 {
		name := fmt.Sprint("web-", i)
		s.annotate("web", func(annotations keys) { annotations["SERVICE_80_NAME"] = name })
		s.expect(name, service.Spec.ClusterIP+":80 critical")
	}
}

func TestNodePortsFollowReadyNodesUntilThereIsAVIP(t *testing.T) {
	// Alone, because every Ready node counts.
	s := &site{Site: syncs.NewSite(t)}
	s.consul = s.StartConsul()
	one := s.Node(bed.NodeSpec{Name: "one", Kubelet: netip.MustParseAddrPort("127.0.0.11:1")})
	two := s.Node(bed.NodeSpec{Name: "two", Kubelet: netip.MustParseAddrPort("127.0.0.12:1")})
	s.consul.Sync().Run()
	service := s.addService("web", keys{"SERVICE_443_NAME": "web"}, func(spec *corev1.ServiceSpec) {
		spec.Type = corev1.ServiceTypeNodePort
	})
	at := func(address, status string) string {
		return fmt.Sprintf("%s:%d %s", address, service.Spec.Ports[1].NodePort, status)
	}
	s.endpoints("web", one.Name)
	s.expect("web", at("127.0.0.11", "passing"), at("127.0.0.12", "passing"))

	s.Must(s.UpdateService(s.Context(), s.Namespace, "web", func(service *corev1.Service) {
		service.Spec.Type = corev1.ServiceTypeLoadBalancer
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}))
	s.expect("web", at("127.0.0.11", "passing"), at("127.0.0.12", "critical"))
	s.resolves("web", "127.0.0.11")
	s.Must(two.SetReady(s.Context(), false))
	s.expect("web", at("127.0.0.11", "passing"))

	s.SetIngress("web", corev1.LoadBalancerIngress{IP: "192.0.2.7"}, corev1.LoadBalancerIngress{IP: "2001:db8::7"})
	s.expect("web", "192.0.2.7:443 passing", "[2001:db8::7]:443 passing")
	s.resolves("web", "192.0.2.7", "2001:db8::7")
}

func (s *site) heldBy(service, holder, instance string) {
	s.Helper()
	s.Eventually(func() error {
		return bedtest.Differs(holder, s.expect(service, instance)[0].Service.Meta["vip-holder"])
	})
}

func TestAManagedVIPIsHealthyOnlyWhileItIsHeld(t *testing.T) {
	s := newSite(t)
	one, two := s.Node(bed.NodeSpec{Name: "one"}).Name, s.Node(bed.NodeSpec{Name: "two"}).Name
	sync := s.consul.Sync().Run()
	s.Create(bed.ServiceSpec{
		Namespace: s.Namespace, Name: "web", VIP: "192.0.2.8", Priority: one, Annotations: keys{"SERVICE_80_NAME": "web"},
	}.Object())
	s.endpoints("web", one, two)
	const up, down = "192.0.2.8:80 passing", "192.0.2.8:80 critical"
	s.settle()
	s.heldBy("web", "", down)

	election := s.Election("web")
	election.Hold(one)
	s.heldBy("web", one, up)
	s.resolves("web", "192.0.2.8")
	held := s.versions("web")

	// Neither renewals nor a handover's two writes change who has the address.
	handover := record.Move{Kind: record.Handover, From: one, To: two}
	election.Steer(record.Placeholder(two), handover)
	s.settle()
	election.Steer(two, handover)
	s.settle()
	s.Must(bedtest.Differs(held, s.versions("web")))
	election.Hold(two)
	s.heldBy("web", two, up)

	election.Steer(one, record.Move{Kind: record.Failover, From: two, To: one})
	s.heldBy("web", "", down)
	election.Seconds = 3
	election.Hold(one)
	s.heldBy("web", one, up)
	election.Die()
	s.heldBy("web", "", down)
	s.resolves("web")

	// To a new process the dead holder's Lease is new too.
	dead := s.versions("web")
	sync.Run()
	s.settle()
	s.Must(bedtest.Differs(dead, s.versions("web")))
	election.Hold(one)
	s.heldBy("web", one, up)
	s.endpoints("web")
	s.heldBy("web", one, down)
}

func TestAVIPWithoutAnElectionOfItsOwnIsNotTakenForDead(t *testing.T) {
	s := newSite(t)
	node := s.Node(bed.NodeSpec{Name: "one"}).Name
	s.consul.Sync().Run()
	annotations := keys{"SERVICE_80_NAME": "web", "kube-vip.io/vipHost": node}
	s.Create(bed.ServiceSpec{
		Namespace: s.Namespace, Name: "web", VIP: "192.0.2.9", Priority: node, Annotations: annotations,
	}.Object())
	s.endpoints("web", node)
	s.settle()
	s.heldBy("web", "", "192.0.2.9:80 critical")
	s.SetIngress("web", corev1.LoadBalancerIngress{IP: "192.0.2.9"})
	s.heldBy("web", node, "192.0.2.9:80 passing")
}

func TestWhatAServiceGetsWrongIsReportedAndSparesTheRest(t *testing.T) {
	s := newSite(t)
	s.consul.Sync().Run()
	s.addService("headless", keys{"SERVICE_80_NAME": "headless"}, func(spec *corev1.ServiceSpec) {
		spec.ClusterIP = corev1.ClusterIPNone
	})
	service := s.addService("web", keys{
		"service_80_name": " web\r\n", "SERVICE_81_NAME": "elsewhere",
		"SERVICE_http_NAME": "named", "SERVICE_80_CHECK_HTTP": "/",
		"SERVICE_443_NAME": "100%s wrong", "SERVICE_443_NAME_b": "Consul",
	}, func(*corev1.ServiceSpec) {})
	s.expect("web", service.Spec.ClusterIP+":80 critical")
	s.warned("web", "ConsulKeyMalformed",
		"no port 81", "SERVICE_http_NAME: the port", "SERVICE_80_CHECK_HTTP is not", `"100%s wrong"`, "Consul's own")
	s.warned("headless", "ConsulNoAddress", "headless")
	s.expect("headless")
	s.expect("elsewhere")
}
