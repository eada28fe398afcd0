package agent

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

func (n *node) fences(want ...netip.Addr) func() error {
	return func() error {
		if got := n.plan.Load().Fence; !slices.Equal(got, want) {
			return fmt.Errorf("the agent fences %v, want %v", got, want)
		}
		return nil
	}
}

// No balancer repairs anything here, so whatever the agent obeys stays in force.
func TestAnAgentIgnoresWhatNoBalancerWouldWrite(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, bed.Options{}), t.Context()
	c.Must(c.DropValidationRules(ctx))
	ip := netip.MustParseAddr
	held, second, foreign, last := ip("192.0.2.1"), ip("2001:db8::1"), ip("192.0.2.2"), ip("192.0.2.3")
	ofHeld, ofForeign := assignment(held, "n1", "n2"), assignment(foreign, "n2", "n3")
	ofHeld.Spec.Addresses = append(ofHeld.Spec.Addresses, second.String())
	c.Must(c.Client.Create(ctx, ofHeld), c.Client.Create(ctx, ofForeign))
	c.beat()
	n := c.startAgent()
	c.Eventually(n.answers(held, second))

	copied := assignment(held, "n2", "n3")
	copied.Name = "copy"
	ofForeign.Spec.Addresses = []string{foreign.String(), ownAddress.String(), held.String(), second.String(), "ff02::1"}
	const ofAnotherNode = "192.0.2.202"
	ofHeld.Spec.Witnesses = []string{ofAnotherNode}
	ofHeld.Spec.Addresses = append(ofHeld.Spec.Addresses, ofAnotherNode)
	c.Must(c.Client.Create(ctx, copied), c.Client.Create(ctx, assignment(ownAddress, "n2", "n3")),
		c.Client.Update(ctx, ofForeign), c.Client.Update(ctx, ofHeld))

	// The watch keeps the order, so the agent has seen all of that once it obeys this one.
	c.Must(c.Client.Create(ctx, assignment(last, "n1", "n2")))
	c.Eventually(func() error {
		if plan := n.plan.Load(); len(plan.Answer) == 0 || plan.Answer[len(plan.Answer)-1].IP != last {
			return fmt.Errorf("the agent answers for %v", plan.Answer)
		}
		return nil
	})
	c.Must(n.answers(held, second, last)(), n.fences(foreign)())

	t.Log("An address is obeyed in another assignment once its own has gone.")
	ofHeld.Spec.AnnouncedBy = v1alpha1.KubeVip
	c.Must(c.Client.Update(ctx, ofHeld), c.Client.Delete(ctx, &v1alpha1.VIPAssignment{ObjectMeta: ofHeld.ObjectMeta}))
	c.Eventually(n.fences(foreign, held, second))
}
