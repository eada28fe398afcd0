package snapshot_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

const anywhere = "kubeVipBalancePriority=*"

func addressList(count int) string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf("2001:db8:1111:2222:3333:4444:5555:%x", i+0x1000)
	}
	return "kube-vip.io/loadbalancerIPs=" + strings.Join(list, ", ")
}

func isOverLimit(c *feed.Cluster, service string) bool {
	left := c.View(c.Service(watch.ParseKeys([]string{service})[0]).Lease).LeftAlone
	return len(left) == 1 && left[0].Reason == snapshot.OverLimit
}

func TestAServiceIsLeftAloneOnlyPastALimit(t *testing.T) {
	for annotation, want := range map[string]bool{
		addressList(snapshot.MaxAddresses - 1):              false,
		addressList(snapshot.MaxAddresses + 1):              true,
		addressList(32_000):                                 true,
		"kube-vip.io/leaseName=" + strings.Repeat("e", 321): true,
	} {
		c := feed.NewCluster()
		service := feed.Service("shop/web", "192.0.2.1", anywhere, annotation)
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
		c.Apply(service)
		if got := isOverLimit(c, "shop/web"); got != want {
			t.Errorf("%.60s, in %d bytes: over the limit: %v", annotation, len(annotation), got)
		}
	}
}

func TestOnlyTheServicesPastTheLimitOnAnAddressAreLeftAlone(t *testing.T) {
	c := feed.NewCluster()
	name := func(i int) string { return fmt.Sprintf("shop/s%03d", i) }
	for i := range snapshot.MaxSharers + 1 {
		c.Apply(feed.Service(name(i), "192.0.2.1", anywhere))
	}
	if got := len(c.View(feed.LeaseKey(name(0))).Group.Members); got != snapshot.MaxSharers || !isOverLimit(c, name(got)) {
		t.Errorf("%d are placed", got)
	}
}

func TestAnAddressThatIsEditedIntoAnOlderServiceStaysItsFirstClaimants(t *testing.T) {
	for _, managed := range []bool{true, false} {
		owner, older := feed.Service("shop/web", "192.0.2.1"), feed.Service("tenant/old", "192.0.2.1", anywhere)
		owner.CreationTimestamp, older.CreationTimestamp = metav1.Unix(200, 0), metav1.Unix(100, 0)
		if managed {
			owner.Annotations = older.Annotations
		}
		c, before := feed.NewCluster(), feed.Service("tenant/old", "192.0.2.2", anywhere)
		before.CreationTimestamp = older.CreationTimestamp
		c.Apply(before, owner, older)

		// The next balancer has only the VIPAssignment to go by.
		restarted := feed.NewCluster()
		view, now := c.View(feed.LeaseKey("shop/web")), c.Clock.Now()
		if managed {
			restarted.Apply(assignment.Build(view, assignment.Locate(view, now, now), "", now))
		} else {
			address, first := c.Contested("192.0.2.1")
			restarted.Apply(assignment.Reserve(nil, address, first))
		}
		restarted.Apply(older, owner)
		for _, c := range []*feed.Cluster{c, restarted} {
			if got := c.View(feed.LeaseKey("tenant/old")).Addresses; len(got) > 0 {
				t.Errorf("the owner is managed: %v; the tenant has %v", managed, got)
			}
		}
	}
}

func TestWhoOwnsAnAddress(t *testing.T) {
	const address, both = "192.0.2.1", "kube-vip.io/loadbalancerIPs=192.0.2.1,192.0.2.2"
	owner := func(annotations ...string) *corev1.Service {
		service := feed.Service("shop/web", address, annotations...)
		service.CreationTimestamp = metav1.Unix(200, 0)
		return service
	}
	tenant := func(edit func(*corev1.Service)) *corev1.Service {
		service := feed.Service("tenant/old", address, anywhere)
		service.CreationTimestamp = metav1.Unix(100, 0)
		edit(service)
		return service
	}
	unserved := func(s *corev1.Service) { s.Status = corev1.ServiceStatus{} }
	node := feed.Node("n1")
	node.Status.Addresses = []corev1.NodeAddress{{Type: "InternalIP", Address: address},
		{Type: "InternalIP", Address: "192.0.2.2"}}
	otherClass := owner()
	otherClass.Spec.LoadBalancerClass = new("example.com/other")
	for name, before := range map[string][]client.Object{
		"asking for it early reserves nothing": {tenant(unserved), owner(anywhere)},
		"nor does a Service of another type": {
			tenant(func(s *corev1.Service) { unserved(s); s.Spec.Type = corev1.ServiceTypeClusterIP }), owner(),
		},
		"another load balancer may serve it": {tenant(unserved), otherClass},
		"kube-vip may ignore its Service":    {tenant(unserved), owner("kube-vip.io/ignore=true")},
		"two namespaces may each have a node's, and ask for the other's": {
			node, feed.Service("tenant/old", address, anywhere, both), feed.Service("shop/web", "192.0.2.2", anywhere, both),
		},
	} {
		c := feed.NewCluster()
		c.Apply(before...)
		c.Views()
		c.Apply(tenant(func(*corev1.Service) {}))
		if got := c.View(feed.LeaseKey("tenant/old")).Addresses; len(got) > 0 {
			t.Errorf("%s: the tenant has %v", name, got)
		}
	}
}

func TestAnInterfacesAlternativeNameLeavesAnnouncingToKubeVip(t *testing.T) {
	c := feed.NewCluster()
	c.Apply(feed.Service("shop/web", "192.0.2.1", anywhere, "kube-vip.io/serviceInterface=enx0123456789ab-uplink"))
	view, now := c.View(feed.LeaseKey("shop/web")), c.Clock.Now()
	if got := assignment.Build(view, assignment.Locate(view, now, now), "", now).Spec.Interface; got != "" {
		t.Errorf("the agents are told of the interface %q", got)
	}
}
