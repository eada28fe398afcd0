package snapshot_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

// inZone returns a policy that keeps the Services with a label in a zone.
func inZone(zone, protocol string) *v1alpha1.VIPPolicy {
	policy := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: protocol}}
	policy.Spec.Match.ServiceSelector = metav1.SetAsLabelSelector(map[string]string{"protocol": protocol})
	policy.Spec.AllowedNodes = metav1.SetAsLabelSelector(map[string]string{"zone": zone})
	return policy
}

func TestWhichPolicyStrandsAVIP(t *testing.T) {
	for name, test := range map[string]struct {
		zone    string
		prepare func(*feed.Cluster)
		strands bool
	}{
		"a zone with a node": {"a", func(*feed.Cluster) {}, false},
		"a mistyped zone":    {"x", func(*feed.Cluster) {}, true},
		"a tenant's own rule is no veto": {"a", func(c *feed.Cluster) {
			service := feed.Service("shop/tcp", "192.0.2.10", "kubeVipBalanceRequire=zone=b")
			service.Labels = map[string]string{"protocol": "tcp"}
			c.Apply(service)
		}, false},
		"another policy for a Service on that address": {"a", func(c *feed.Cluster) {
			sharer := feed.Service("shop/udp", "192.0.2.10")
			sharer.Labels = map[string]string{"protocol": "udp"}
			c.Apply(sharer, inZone("b", "udp"))
		}, true},
		"a VIP that is not in the status": {"x", func(c *feed.Cluster) {
			service, assigned := placedService("shop/tcp", "192.0.2.10")
			service.Labels = map[string]string{"protocol": "tcp"}
			setStatus(service)
			c.Apply(service, assigned)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			c, service := feed.NewCluster(), feed.Service("shop/tcp", "192.0.2.10")
			service.Labels = map[string]string{"protocol": "tcp"}
			c.Apply(labelled("n1", "zone", "a"), labelled("n2", "zone", "b"), service)
			test.prepare(c)
			policy, _ := placement.ParseVIPPolicy(inZone(test.zone, "tcp"))
			if strands := c.Stranded(policy) != nil; strands != test.strands {
				t.Errorf("it strands a VIP: %v, want %v", strands, test.strands)
			}
		})
	}
}
