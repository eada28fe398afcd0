package assignment_test

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

const web = "shop/web"

type cluster struct{ *feed.Cluster }

func newCluster() cluster {
	c := cluster{feed.NewCluster()}
	c.Apply(feed.Service(web, "192.0.2.1", "kubeVipBalancePriority=n3, n2, n1"), feed.Endpoints(web, "n1", "n2", "n3"))
	return c
}

func (c cluster) locate() assignment.Location {
	return assignment.Locate(c.View(feed.LeaseKey(web)), c.Clock.Now(), time.Time{})
}

func (c cluster) store() *v1alpha1.VIPAssignment {
	a := assignment.Build(c.View(feed.LeaseKey(web)), c.locate(), "", c.Clock.Now())
	c.Apply(a)
	return a
}

// move writes the Lease as the balancer does in a move from n3 to n2.
func (c cluster) move(kind record.Kind, holder string) {
	c.WriteLease(web, func(lease *coordinationv1.Lease) {
		now := record.MicroTime(c.Clock.Now())
		move := record.Move{Kind: kind, Reason: "NodeCordoned", From: "n3", To: "n2", Started: now, Stamp: now}
		lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.AcquireTime = &holder, &now, &now
		lease.Annotations = map[string]string{record.Key: record.Record{Move: move}.Encode()}
	})
}

func summary(l assignment.Location) string {
	return fmt.Sprintf("on %q, to %q, ready %v", l.Holder, l.MovingTo, l.Ready)
}

func TestLocate(t *testing.T) {
	handedOver := func(c cluster) {
		c.move(record.Handover, "kube-vip-balancer:n2")
		c.Clock.Step(10 * time.Second)
		c.move(record.Handover, "n2")
		c.Renew(web, "n2")
	}
	for name, test := range map[string]struct {
		change func(cluster)
		after  time.Duration
		want   string
	}{
		"held":     {func(cluster) {}, 14 * time.Second, `on "n3", to "", ready true`},
		"run out":  {func(cluster) {}, 15 * time.Second, `on "", to "", ready false`},
		"released": {func(c cluster) { c.Renew(web, "") }, 0, `on "", to "", ready false`},
		"in a failover": {func(c cluster) { c.move(record.Failover, "n2") }, 0,
			`on "", to "n2", ready false`},
		"in a handover": {func(c cluster) { c.move(record.Handover, "n2") }, 0,
			`on "n3", to "n2", ready false`},
		"before an ARP tick": {func(c cluster) { c.Renew(web, "n1") }, 2 * time.Second,
			`on "n1", to "", ready false`},
		"after it": {func(c cluster) { c.Renew(web, "n1") }, 3 * time.Second,
			`on "n1", to "", ready true`},
		"before the old holder has let go": {handedOver, 4 * time.Second, `on "n2", to "", ready false`},
		"a third node takes the placeholder": {func(c cluster) {
			c.move(record.Handover, "kube-vip-balancer:n2")
			c.Clock.Step(9 * time.Second)
			c.Renew(web, "n1")
		}, 5 * time.Second, `on "n1", to "", ready false`},
		"a tick after that": {handedOver, 5 * time.Second, `on "n2", to "", ready true`},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster()
			c.Renew(web, "n3")
			c.store()
			test.change(c)
			c.Clock.Step(test.after)
			if got := summary(c.locate()); got != test.want {
				t.Errorf("with an assignment that is behind: got %s, want %s", got, test.want)
			}
			a := c.store()
			stored := assignment.Location{
				Holder: a.Spec.Holder, MovingTo: a.Status.MovingTo, Ready: a.Status.Conditions[0].Status == "True",
			}
			if got := summary(stored); got != test.want {
				t.Errorf("as stored: got %s, want %s", got, test.want)
			}
		})
	}
}

func TestAnAssignmentKeepsTheLatestMovesAndNoOthers(t *testing.T) {
	c := newCluster()
	c.Renew(web, "n3")
	c.store()
	c.Renew(web, "")
	c.store()
	c.Renew(web, "n3")
	if len(c.store().Status.Moves) > 0 {
		t.Errorf("a return to the same node is a move: %v", c.store().Status.Moves)
	}
	for i := range 25 {
		c.Renew(web, fmt.Sprint("n", i%2*2+1))
		c.store()
	}
	c.Renew(web, "n3")
	c.store()
	c.move(record.Failover, "n2")
	c.store()
	c.Renew(web, "n2")
	a := c.store()
	last := a.Status.Moves[0]
	got := fmt.Sprintln(len(a.Status.Moves), last.From, last.To, last.Kind, last.Reason, a.Status.Moves[1].Kind,
		a.Spec.Holder, a.Spec.FormerHolder, a.Spec.Standby, a.Status.PreferredNode)
	if want := "20 n3 n2 Failover NodeCordoned Election n2 n3 n3 n3\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMovesCauseDoesNotDependOnWhichWatchIsFirst(t *testing.T) {
	podFails := func(c cluster) { c.Apply(feed.Endpoints(web, "n1", "n2")) }
	leaseIsReleased := func(c cluster) { c.Renew(web, "") }
	for name, changes := range map[string][]func(cluster){
		"the EndpointSlice": {podFails, leaseIsReleased},
		"the Lease":         {leaseIsReleased, podFails},
	} {
		c := newCluster()
		c.Renew(web, "n3")
		c.store()
		for _, change := range changes {
			change(c)
			c.store()
		}
		c.Renew(web, "n2")
		if got := c.store().Status.Moves[0].Reason; got != "NoReadyEndpoint" {
			t.Errorf("with %s first, the reason is %s", name, got)
		}
	}
}
