package snapshot_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

// spreadCluster has the Services shop/0 and so on in one spread group, each on the node that it should be on.
func spreadCluster(count int) *feed.Cluster {
	c := feed.NewCluster()
	for i := range count {
		name := fmt.Sprint("shop/", i)
		c.Apply(feed.Service(name, fmt.Sprint("192.0.2.", i+1), "kubeVipBalancePriority=role=edge, *",
			"kubeVipBalanceSpread=all"),
			feed.Endpoints(name, "n1", "n2", "n3"))
		c.Renew(name, fmt.Sprint("n", i%3+1))
	}
	c.Views()
	return c
}

// announced returns the Leases that a change has announced, once the first of them have been looked at.
func announced(c *feed.Cluster, change func()) []string {
	keys := sets.New[snapshot.Key]()
	c.Listen(snapshot.Listener{Lease: func(key snapshot.Key) { keys.Insert(key) }})
	clear(keys)
	change()
	for key := range keys.Clone() {
		c.View(key)
	}
	var names []string
	for key := range keys {
		names = append(names, key.Name)
	}
	slices.Sort(names)
	return names
}

func labelled(name, key, value string) *corev1.Node {
	node := feed.Node(name)
	node.Labels = map[string]string{key: value}
	return node
}

func TestOnlyWhatAChangeBearsOnIsPlannedAndAnnounced(t *testing.T) {
	for name, test := range map[string]struct {
		change    func(*feed.Cluster)
		announced int
		replanned bool
	}{
		"an unrelated label": {func(c *feed.Cluster) { c.Apply(labelled("n1", "rack", "7")) }, 0, false},
		"a listed label":     {func(c *feed.Cluster) { c.Apply(labelled("n1", "role", "edge")) }, 9, true},
		"a spare endpoint":   {func(c *feed.Cluster) { c.Apply(feed.Endpoints("shop/0", "n1", "n2")) }, 1, true},
		// The VIP leaves n1, another fills the gap, and two get another standby.
		"the holder's endpoint": {func(c *feed.Cluster) { c.Apply(feed.Endpoints("shop/0", "n2", "n3")) }, 4, true},
		"another namespace": {func(c *feed.Cluster) {
			c.Apply(feed.Service("other/0", "192.0.2.200", "kubeVipBalancePriority=*", "kubeVipBalanceSpread=all"))
		}, 1, false},
		"a tenant's kube-vip": {func(c *feed.Cluster) {
			pod := feed.KubeVip("n1", "v1.2.3", "svc_leasename=kubevip-1")
			pod.Namespace, pod.Spec.HostNetwork = "other", true
			c.Apply(pod)
		}, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := spreadCluster(9)
			before := c.View(feed.LeaseKey("shop/1")).Group
			got := announced(c, func() { test.change(c) })
			if replanned := c.View(feed.LeaseKey("shop/1")).Group != before; len(got) != test.announced ||
				replanned != test.replanned {
				t.Errorf("announced %v, want %d; planned again: %v", got, test.announced, replanned)
			}
		})
	}
}

func TestNobodyWaitsForAnotherGroupsPlan(t *testing.T) {
	c := spreadCluster(9)
	c.Apply(feed.Service("other/web", "192.0.2.200", "kubeVipBalancePriority=n2"), feed.Endpoints("other/web", "n1", "n2"))
	c.Apply(feed.Endpoints("shop/0", "n2", "n3"))
	// A plan announces the VIPs that it moves before it is done, so this listener runs in the middle of one.
	armed, checked := false, false
	c.Listen(snapshot.Listener{Lease: func(snapshot.Key) {
		if !armed {
			return
		}
		armed, checked = false, true
		if got := c.View(feed.LeaseKey("other/web")).Group.Decision.Target; got != "n2" {
			t.Errorf("another group's target is %q", got)
		}
		if c.Preview(feed.Service("shop/new", "192.0.2.201", "kubeVipBalancePriority=*", "kubeVipBalanceSpread=all")) == "" {
			t.Error("no node for a new Service of the group")
		}
		c.Apply(feed.Endpoints("shop/1", "n1", "n3"))
		if _, planned := c.TryView(feed.LeaseKey("shop/1")); planned {
			t.Error("TryView gave an outdated plan")
		}
	}})
	armed = true
	c.View(feed.LeaseKey("shop/0"))
	if !checked {
		t.Fatal("no plan was made")
	}
}

func TestAPlanThatMissedATakeoverDoesNotUndoIt(t *testing.T) {
	c, key := spreadCluster(2), feed.LeaseKey("shop/0")
	assigned := func(name, holder string) *v1alpha1.VIPAssignment {
		return &v1alpha1.VIPAssignment{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       v1alpha1.VIPAssignmentSpec{Holder: holder, AnnouncedBy: v1alpha1.Agent},
		}
	}
	name := c.View(key).AssignmentName()
	c.Apply(assigned(name, "n1"))
	c.Views()
	c.Store(assigned(name, "n3"))
	c.Apply(assigned("192.0.2.250", "n1"))
	if got := c.View(key).Group.Decision.Target; got != "n3" {
		t.Errorf("the VIP is on n3, and is sent to %s", got)
	}
}

func TestADeadAgentsVIPCountsOnItsStandbyAndNotWhereItsLeaseIs(t *testing.T) {
	c, key := spreadCluster(1), feed.LeaseKey("shop/0")
	c.Apply(feed.Endpoints("shop/0", "n1", "n3"), &v1alpha1.VIPAssignment{
		ObjectMeta: metav1.ObjectMeta{Name: c.View(key).AssignmentName()},
		Spec:       v1alpha1.VIPAssignmentSpec{Holder: "n2", Standby: "n3", AnnouncedBy: v1alpha1.Agent},
	})
	if got := c.View(key).Group.Decision.Target; got != "n3" {
		t.Errorf("the VIP is counted on %s", got)
	}
}

func TestReadersAndChangesAtOnceEndInAnEvenSpread(t *testing.T) {
	c := spreadCluster(30)
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for range 50 {
				c.Views()
				c.TryView(feed.LeaseKey("shop/0"))
				c.Preview(feed.Service("shop/new", "192.0.2.201", "kubeVipBalancePriority=*", "kubeVipBalanceSpread=all"))
			}
		})
	}
	for i := range 300 {
		name := fmt.Sprint("shop/", i%30)
		c.Apply(feed.Endpoints(name, []string{"n1", "n2", "n3"}[:2+i/30%2]...), labelled("n1", "rack", fmt.Sprint(i)))
		c.Renew(name, "n1")
	}
	readers.Wait()
	load := map[string]int{}
	for _, view := range c.Views() {
		load[view.Group.Decision.Target]++
	}
	if load["n1"] != 10 || load["n2"] != 10 || load["n3"] != 10 {
		t.Errorf("got %v", load)
	}
}

func TestAKubeVipWithoutAPodCountsUntilItsNodeIsDeleted(t *testing.T) {
	c := feed.NewCluster()
	c.Apply(feed.Node("n4"), feed.Service("shop/web", "192.0.2.1", "kubeVipBalancePriority=n4"),
		feed.Endpoints("shop/web", "n4"))
	reason := func() placement.Reason { return c.View(feed.LeaseKey("shop/web")).Group.Decision.Of("n4").Reason }
	c.Renew("shop/web", "n4")
	c.Renew("shop/web", "n4")
	if reason() != placement.Chosen {
		t.Fatalf("while it renews: %s", reason())
	}
	c.Remove(feed.Node("n4"))
	c.Apply(feed.Node("n4"))
	if reason() != placement.KubeVipAbsent {
		t.Errorf("after it has rejoined: %s", reason())
	}
}

func TestAPodOutsideKubeSystemCountsOnlyUnderAPublishedAccount(t *testing.T) {
	c := feed.NewCluster()
	pod := feed.KubeVip("n4", "v1.2.3")
	pod.Namespace, pod.Spec.HostNetwork = "kube-vip", true
	c.Apply(feed.Node("n4"), pod)
	if !c.Topology().Fleet.AbsentFrom("n4") {
		t.Error("it counts at once")
	}
	c.Publish(record.State{KubeVipAccounts: c.Accounts()})
	if c.Topology().Fleet.AbsentFrom("n4") {
		t.Error("it does not count")
	}
}

func TestWhichAddressesAreAssigned(t *testing.T) {
	service := func(name string, ingress ...corev1.LoadBalancerIngress) *corev1.Service {
		s := feed.Service(name, "", "kubeVipBalancePriority=*")
		s.CreationTimestamp, s.Status.LoadBalancer.Ingress = metav1.Unix(100, 0), ingress
		return s
	}
	type ingress = corev1.LoadBalancerIngress
	for want, test := range map[string][]ingress{
		"192.0.2.1 [192.0.2.1 2001:db8::1]":                     {{IP: "2001:db8::1"}, {IP: "192.0.2.1"}},
		"2001-0db8-0000-0000-0000-0000-0000-0001 [2001:db8::1]": {{IP: "2001:db8::1"}, {IP: "192.0.2.50"}},
		"192.0.2.70 [192.0.2.70]":                               {{IP: "192.0.2.60"}, {IP: "192.0.2.70"}},
		" []": {{IP: "192.0.2.1",
			IPMode: new(corev1.LoadBalancerIPModeProxy)}, {Hostname: "web.example.com"}},
	} {
		c, node := feed.NewCluster(), feed.Node("n1")
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.50"}}
		c.Apply(node, feed.Service("older/web", "192.0.2.60"), service("shop/web", test...))
		view := c.View(feed.LeaseKey("shop/web"))
		if got := fmt.Sprint(view.AssignmentName(), " ", view.Addresses); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAKubeVipThatShowsItselfInOneNamespaceWakesNoOther(t *testing.T) {
	c := spreadCluster(9)
	c.Apply(feed.Node("n4"), feed.Service("other/web", "192.0.2.200"))
	c.Views()
	got := announced(c, func() {
		c.Renew("other/web", "n4")
		c.Renew("other/web", "n4")
	})
	if !slices.Equal(got, []string{"kubevip-web"}) {
		t.Errorf("announced %v", got)
	}
}

func TestALabelIsReadOnlyOnceAServiceSelectsByIt(t *testing.T) {
	for name, target := range map[string]func(*feed.Cluster, *corev1.Service) string{
		"in admission": func(c *feed.Cluster, service *corev1.Service) string { return c.Preview(service) },
		"once created": func(c *feed.Cluster, service *corev1.Service) string {
			c.Apply(feed.Endpoints("other/web", "n1", "n2", "n3"), service)
			return c.View(feed.LeaseKey("other/web")).Group.Decision.Target
		},
	} {
		for _, node := range []string{"n1", "n2"} {
			c := spreadCluster(3)
			before := c.Topology()
			c.Apply(labelled(node, "rack", "7"))
			if c.Topology() != before {
				t.Error("the nodes were read again for a label that nothing selects by")
			}
			if got := target(c, feed.Service("other/web", "192.0.2.200", "kubeVipBalancePriority=rack=7")); got != node {
				t.Errorf("%s: got %q, want %q", name, got, node)
			}
		}
	}
}
