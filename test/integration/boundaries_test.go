package integration

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const leaseName = "kube-vip.io/leaseName"

// nameLease also sets the one policy under which kube-vip takes that.
func nameLease(service *corev1.Service, name string) {
	service.Annotations[leaseName], service.Spec.ExternalTrafficPolicy = name, clusterPolicy
}

func TestServicesThatAreLeftAloneSayWhyOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	s.Must(s.nodes["n1"].AddKubeVIPPod(t.Context(), bed.KubeVIPSpec{
		Namespace: s.namespace, Env: pairs("cp_enable", "true", "address", "198.19.1.1"),
	}))
	for name, test := range map[string]struct {
		reason string
		edit   func(*corev1.Service)
	}{
		"cluster-ip": {"NotLoadBalancer", makeClusterIP},
		"ignored":    {"IgnoredByKubeVip", func(svc *corev1.Service) { svc.Annotations["kube-vip.io/ignore"] = "true" }},
		"class": {"OtherLoadBalancerClass", func(svc *corev1.Service) {
			svc.Spec.LoadBalancerClass = ptr.To("example.com/other")
		}},
		"api": {"ControlPlaneVIP", func(svc *corev1.Service) {
			svc.Annotations["kube-vip.io/loadbalancerIPs"] = "198.19.1.1"
		}},
		"global": {"ForeignLease", func(svc *corev1.Service) { nameLease(svc, "plndr-svcs-lock") }},
		"heartbeat": {"ForeignLease", func(svc *corev1.Service) {
			nameLease(svc, s.name("kube-node-lease/n1"))
		}},
	} {
		service := s.object(bed.ServiceSpec{Name: name, Priority: "n1"})
		test.edit(service)
		s.Must(s.Client.Create(t.Context(), service))
		s.getsEvent(name, test.reason, "Not placed")
		s.annotate(name, "kube-vip.io/other", "changed")
		defer func() { s.Must(bedtest.Equal(name+" Events", len(s.notes(name, test.reason)), 1)) }()
	}
}

func TestAnotherNamespaceCannotSteerAVIP(t *testing.T) {
	victim := sharedSite(t)
	victim.web(spread, "edge")
	other := newSite(t, common.Bed)
	other.addService(bed.ServiceSpec{
		Name: "a-lease", Annotations: pairs(priority, victim.name("n1"), leaseName, victim.namespace+"/kubevip-web"),
	})
	other.addService(bed.ServiceSpec{
		Name: "an-address", VIP: victim.vips["web"], Annotations: pairs(priority, victim.name("n1"), spread, "edge"),
	})
	other.getsEvent("a-lease", "ForeignLease", "--lease-namespaces")
	victim.Throughout(3*time.Second, victim.holderIs("web", "n3"))

	// It is not taken for a shared address either, which would end its handovers.
	victim.annotate("web", priority, victim.name("n2"))
	victim.settlesOn("web", "n2")
}

func TestALeaseElsewhereDoesNotPassANodeOffAsRunningKubeVip(t *testing.T) {
	t.Parallel()
	s, other := newSite(t, common.Bed), newSite(t, common.Bed)
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2")
	s.addPods("web", "n1", "n2", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2, n1", Annotations: pairs(failback, "immediate")})
	s.settlesOn("web", "n2")
	other.addService(bed.ServiceSpec{})
	s.Throughout(3*time.Second, func() error {
		s.Must(errors.Join(s.claim("plndr-cp-lock", "n3"), other.claimAs("kubevip-web", s.name("n3"))))
		return s.holderIs("web", "n2")()
	})
}

func TestALeaseHeldByAnotherProgramIsNotWritten(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	s.Must(s.nodes["n1"].AddKubeVIPPod(t.Context(), bed.KubeVIPSpec{Namespace: s.namespace}))
	s.Must(s.claim("controller", "controller-0_5f1c"))
	s.addService(bed.ServiceSpec{
		Priority: "n1", Policy: corev1.ServiceExternalTrafficPolicyCluster, Annotations: pairs(leaseName, "controller"),
	})
	s.getsEvent("web", "ForeignHolder", "controller-0_5f1c")
	s.Must(s.claim("controller", ""))
	version := s.lease("controller").ResourceVersion
	s.Throughout(3*time.Second, func() error {
		return bedtest.Equal("version", s.lease("controller").ResourceVersion, version)
	})
}

func TestALeaseWithAnotherNameIsPlacedAndLabelledForTheGate(t *testing.T) {
	s := sharedSite(t)
	s.addPods("web", "n1")
	s.addService(bed.ServiceSpec{
		Priority: "n3, n2, n1", Policy: corev1.ServiceExternalTrafficPolicyCluster,
		Annotations: pairs(leaseName, "mine", failback, "immediate"),
	})
	s.Eventually(s.isOn("web", "n1"))
	s.Eventually(func() error {
		return bedtest.Equal("label", s.lease("mine").Labels["kube-vip-balancer.io/managed"], "true")
	})
}

func TestAWrongVipHostIsCorrected(t *testing.T) {
	s := sharedSite(t)
	s.web()
	service := &corev1.Service{}
	reports := func() error {
		s.Must(s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: "web"}, service))
		return bedtest.Equal("vipHost", s.short(service.Annotations[vipHost]), "n3")
	}
	s.Eventually(reports)
	s.annotate("web", vipHost, s.name("n1"))
	s.Eventually(reports)
}

func TestAMissingLeaseNamesTheSettingToChange(t *testing.T) {
	s := ownSite(t)
	s.addService(bed.ServiceSpec{Name: "broken", Priority: "n3 n2"})
	s.product(s.StartBalancer(t.Context()))
	s.getsEvent("broken", "InvalidAnnotation", "separate entries with commas")
	s.addPods("web", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, typo"})
	s.getsEvent("web", "UnknownNode", `there is no node "typo"`)
	s.getsEvent("web", "NoLease", "svc_election=true")
	s.startKubeVips(stock, "n3")
	s.getsEvent("web", "ElectionOff", "svc_enable=true svc_election=true")
}
