package snapshot_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

func policyFor(name, team, priority string) *v1alpha1.VIPPolicy {
	policy := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	policy.Spec.Priority = priority
	policy.Spec.Match.NamespaceSelector = metav1.SetAsLabelSelector(map[string]string{"team": team})
	return policy
}

func namespaceOf(name, team string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
}

func TestEditingAPolicyCostsOnlyTheServicesThatItMatchesOrMatched(t *testing.T) {
	c := feed.NewCluster()
	for i := range 1000 {
		team := fmt.Sprint("t", i%100)
		if i < 100 {
			c.Apply(namespaceOf(team, team), policyFor(team, team, "n1"))
		}
		name := fmt.Sprint(team, "/web-", i)
		c.Apply(feed.Service(name, fmt.Sprintf("10.0.%d.%d", i/250, i%250)), feed.Endpoints(name, "n1", "n2"))
	}
	var woken map[string]int
	c.Listen(snapshot.Listener{Lease: func(key snapshot.Key) {
		if woken != nil {
			woken[key.Namespace+"/"+key.Name]++
		}
	}})
	costs := func(what string, change func(), namespaces ...string) {
		t.Helper()
		woken = map[string]int{}
		change()
		for lease := range woken {
			if namespace, _, _ := strings.Cut(lease, "/"); !slices.Contains(namespaces, namespace) {
				t.Errorf("%s woke %s", what, lease)
			}
		}
		if len(woken) != 10*len(namespaces) {
			t.Errorf("%s woke %d Leases, want %d", what, len(woken), 10*len(namespaces))
		}
	}
	target := func(want string) {
		t.Helper()
		if group := c.View(feed.LeaseKey("t7/web-7")).Group; group == nil && want != "" ||
			group != nil && group.Decision.Target != want {
			t.Errorf("got %+v, want the target %q", group, want)
		}
	}

	costs("a new priority", func() { c.Apply(policyFor("t7", "t7", "n2")) }, "t7")
	target("n2")
	counted := policyFor("t7", "t7", "n2")
	counted.Status.Services = 10
	costs("a new status", func() { c.Apply(counted) })
	costs("a new match", func() { c.Apply(policyFor("t7", "t8", "n2")) }, "t7", "t8")
	target("")
	costs("a namespace's new label", func() { c.Apply(namespaceOf("t7", "t9")) }, "t7")
	target("n1")
	costs("a deletion", func() { c.Remove(policyFor("t9", "", "")) }, "t7", "t9")
	target("")
}

func TestATenantCannotLeaveAPolicysHardRule(t *testing.T) {
	for annotation, leftAlone := range map[string]bool{
		"kubeVipBalanceRequire=rack!=3": false, "kubeVipBalancePriority=n1": false, "kubeVipBalanceFailback=never": false,
		"kube-vip.io/leaseName=elsewhere/lease": true,
	} {
		c, policy, allowed := feed.NewCluster(), policyFor("p", "shop", ""), feed.Node("n2")
		allowed.Labels = map[string]string{"vlan": "20"}
		policy.Spec.AllowedNodes = metav1.SetAsLabelSelector(allowed.Labels)
		service := feed.Service("shop/web", "192.0.2.1", annotation)
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
		c.Apply(allowed, namespaceOf("shop", "shop"), policy, service)
		view := c.Views()[0]
		if _, owner := c.Restricted("192.0.2.1"); (owner != nil) != leftAlone || !leftAlone &&
			view.Group.Decision.Target != "n2" {
			t.Errorf("with %s: %+v, restricted: %t", annotation, view.Group, owner != nil)
		}
	}
}
