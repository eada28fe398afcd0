package assignment_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/feed"
)

func describe(moves []v1alpha1.Move) (text string) {
	for _, m := range moves {
		onNoNode := "unknown"
		if m.OnNoNode != nil {
			onNoNode = m.OnNoNode.Round(time.Second).String()
		}
		text += fmt.Sprintf("[%s %s>%s %s %s]", m.Kind, m.From, m.To, m.Reason, onNoNode)
	}
	return text
}

func TestHistory(t *testing.T) {
	for want, play := range map[string]func(c cluster){
		"[Gap n3>n3 NoReadyEndpoint 40s]": func(c cluster) {
			c.Apply(feed.Endpoints(web))
			c.Renew(web, "")
			c.store()
			c.Clock.Step(40 * time.Second)
			c.Apply(feed.Endpoints(web, "n3"))
			c.Renew(web, "n3")
		},
		"[Election n3>n2 LeaseExpired 17s]": func(c cluster) {
			c.Clock.Step(17 * time.Second)
			c.Renew(web, "n2")
		},
		// kube-vip drops the address 12 s after its last renewal.
		"[Gap n3>n3 LeaseExpired 33s]": func(c cluster) {
			c.Clock.Step(45 * time.Second)
			c.Renew(web, "n3")
			c.store()
		},
		"[Handover n3>n2 NodeCordoned 0s]": func(c cluster) {
			c.move(record.Handover, "n2")
			c.store()
			c.Clock.Step(2 * time.Second)
			c.Renew(web, "n2")
		},
	} {
		c := newCluster()
		c.Renew(web, "n3")
		c.Renew(web, "n3")
		c.store()
		play(c)
		h := c.store().Status.History
		if got := describe(slices.Concat(h.Moves, h.Gaps)); got != want || h.Unheld != nil {
			t.Errorf("got %s and %v, want %s", got, h.Unheld, want)
		}

		successor := feed.Service(web, "192.0.2.1", "kubeVipBalancePriority=*")
		successor.UID = "another"
		c.Apply(successor)
		if len(c.View(feed.LeaseKey(web)).History().Moves) > 0 ||
			!reflect.DeepEqual(c.store().Status.History, v1alpha1.History{}) {
			t.Errorf("a new Service of the same name inherits %s", want)
		}
	}
}
