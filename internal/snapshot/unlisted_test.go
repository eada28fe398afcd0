package snapshot_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

const nodeAddress = "192.0.2.101"

// placedService returns a Service, with the VIPAssignment that gives it its address.
func placedService(name, address string) (*corev1.Service, *v1alpha1.VIPAssignment) {
	service := feed.Service(name, address, "kubeVipBalancePriority=n3")
	return service, &v1alpha1.VIPAssignment{
		ObjectMeta: metav1.ObjectMeta{Name: address},
		Spec: v1alpha1.VIPAssignmentSpec{
			Addresses: []string{address}, Holder: "n3", AnnouncedBy: v1alpha1.Agent,
			Services: []v1alpha1.ServiceReference{{Namespace: service.Namespace, Name: service.Name, UID: service.UID}},
		},
	}
}

func setStatus(service *corev1.Service, addresses ...string) {
	service.Status.LoadBalancer.Ingress = nil
	for _, address := range addresses {
		service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress,
			corev1.LoadBalancerIngress{IP: address})
	}
}

func clusterWithNodeAddress() *feed.Cluster {
	c, node := feed.NewCluster(), feed.Node("n1")
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress}}
	c.Apply(node)
	return c
}

// The snapshot never sees the status as kube-vip wrote it, as after a restart.
func TestAServiceKeepsItsVIPWhileItAsksForIt(t *testing.T) {
	const vip = "192.0.2.10"
	for name, test := range map[string]struct {
		change    func(*corev1.Service)
		want      string
		abandoned bool
	}{
		"a node's address in the status": {func(s *corev1.Service) { setStatus(s, nodeAddress) }, "[192.0.2.10]", false},
		"another load balancer's":        {func(s *corev1.Service) { setStatus(s, "192.0.2.1") }, "[192.0.2.10]", false},
		"an empty status":                {func(s *corev1.Service) { setStatus(s) }, "[192.0.2.10]", false},
		"it asks by annotation": {func(s *corev1.Service) {
			s.Spec.LoadBalancerIP, s.Annotations["kube-vip.io/loadbalancerIPs"] = "", vip
			setStatus(s, nodeAddress)
		}, "[192.0.2.10]", false},
		"an edit that kube-vip has not taken up": {func(s *corev1.Service) {
			s.Spec.LoadBalancerIP = "192.0.2.11"
		}, "[192.0.2.10]", false},
		"an edit that it has": {func(s *corev1.Service) {
			s.Spec.LoadBalancerIP = "192.0.2.11"
			setStatus(s, "192.0.2.11")
		}, "[192.0.2.11]", true},
		"another Service of that name": {func(s *corev1.Service) {
			s.UID = "another"
			setStatus(s)
		}, "[]", false},
		"no longer a LoadBalancer": {func(s *corev1.Service) {
			s.Spec.Type = corev1.ServiceTypeClusterIP
			setStatus(s)
		}, "[]", true},
	} {
		t.Run(name, func(t *testing.T) {
			c := clusterWithNodeAddress()
			service, assigned := placedService("shop/web", vip)
			test.change(service)
			c.Apply(service, assigned)
			if got := fmt.Sprint(c.View(feed.LeaseKey("shop/web")).Addresses); got != test.want {
				t.Errorf("its VIPs are %s, want %s", got, test.want)
			}
			if abandoned, _ := c.IsAbandoned(assigned); abandoned != test.abandoned {
				t.Errorf("the address is to be fenced: %v, want %v", abandoned, test.abandoned)
			}
		})
	}
}

func TestAnOverwrittenStatusTiesNoServicesTogether(t *testing.T) {
	c := clusterWithNodeAddress()
	for name, vip := range map[string]string{"shop/a": "192.0.2.10", "shop/b": "192.0.2.11"} {
		service, assigned := placedService(name, vip)
		setStatus(service, nodeAddress)
		c.Apply(service, assigned)
	}
	if members := c.View(feed.LeaseKey("shop/a")).Group.Members; len(members) != 1 {
		t.Errorf("%d Services move together", len(members))
	}
}

func TestAnOverwrittenStatusGivesTheVIPToNoOtherNamespace(t *testing.T) {
	c := clusterWithNodeAddress()
	service, assigned := placedService("shop/web", "192.0.2.10")
	setStatus(service, nodeAddress)
	c.Apply(service, assigned)
	tenant, _ := placedService("other/web", "192.0.2.10")
	tenant.CreationTimestamp = metav1.NewTime(c.Clock.Now().AddDate(0, 0, 1))
	c.Apply(tenant)
	if view, _ := c.ViewOfAssignment("192.0.2.10"); view.Key.Namespace != "shop" {
		t.Errorf("the address belongs to %q", view.Key)
	}
}
