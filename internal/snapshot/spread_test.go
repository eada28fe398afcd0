package snapshot_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

// Many results are equally even, and `plan` has promised one of them.
func TestASpreadThatIsUnderWayKeepsItsTargetsWhileNodesComeAndGo(t *testing.T) {
	for seed := range uint64(20) {
		c := feed.NewCluster()
		var names []string
		for i := range 6 {
			name := fmt.Sprint("shop/", seed, "-", i)
			c.Apply(feed.Service(name, fmt.Sprint("192.0.2.", i+1), "kubeVipBalancePriority=*", "kubeVipBalanceSpread=all"),
				feed.Endpoints(name, "n1", "n2", "n3"))
			names = append(names, name)
		}
		targets := func() map[string]string {
			targets := map[string]string{}
			for _, name := range names {
				targets[name] = c.View(feed.LeaseKey(name)).Group.Decision.Target
			}
			return targets
		}
		for _, name := range names {
			c.Renew(name, "n1")
		}
		promised := targets()
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(names)) {
			c.Renew(names[i], promised[names[i]])
			for range 10 {
				c.Apply(feed.Node("bystander"))
				c.Topology()
				c.Remove(feed.Node("bystander"))
				c.Topology()
			}
			if diff := cmp.Diff(promised, targets()); diff != "" {
				t.Fatalf("after the move of %s, -promised +now:\n%s", names[i], diff)
			}
		}
	}
}
