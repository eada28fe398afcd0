package decide

import (
	"net/netip"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

func (n *node) kubeVipHas(present bool) {
	n.agent.SetLinks(n.now, map[string]bool{"eth0": true}, map[netip.Addr]bool{address: present})
	n.next()
}

func (n *node) standDown() {
	n.balancerAway = true
	n.wait(record.BalancerGrace)
}

// leaveToKubeVip has the balancer say that kube-vip announces the VIP, on holder.
func (n *node) leaveToKubeVip(epoch int64, holder string) {
	a := assigned(epoch, holder, "n2")
	a.Spec.AnnouncedBy = v1alpha1.KubeVip
	n.assign(a)
}

func (n *node) hearEach(interval time.Duration, times int, from string) {
	for range times {
		n.wait(interval)
		n.hear(from)
	}
}

func TestWhileKubeVipIsInCharge(t *testing.T) {
	playAll(t, []story{
		{"a fence lasts while another node answers, but not for ever", "n3", func(n *node) {
			n.answeredBy = "n1"
			n.standDown()
			n.wait(kubeVipSettles - second)
			n.must(fences)
			n.announces(true, func() { n.wait(second) })
			n.must(neither)
		}},
		{"the fence lifts within a second if nobody answers", "n3", func(n *node) {
			n.standDown()
			n.announces(true, func() { n.wait(second) })
			n.must(neither)
		}},
		{"a node on which kube-vip wins announces at once, and does not give way", "n3", func(n *node) {
			n.kubeVipHas(false)
			n.standDown()
			n.announces(true, func() { n.kubeVipHas(true) })
			n.hear("n1")
			n.must(neither)
		}},
		{"but it does to a node that the balancer has named since", "n3", func(n *node) {
			n.kubeVipHas(false)
			n.standDown()
			n.kubeVipHas(true)
			n.wait(second)
			n.answeredBy = "n1"
			n.leaveToKubeVip(2, "n1")
			n.must(fences)
		}},
		{"the older node gives way", "n1", func(n *node) {
			n.standDown()
			n.must(neither)
			n.answeredBy = "n3"
			n.hear("n3")
			n.wait(soonestRepeat)
			n.must(fences)
		}},
		{"a node that the balancer names stops giving way", "n3", func(n *node) {
			n.answeredBy = "n1"
			n.leaveToKubeVip(2, "n1")
			n.must(fences)
			n.announces(true, func() { n.leaveToKubeVip(3, "n3") })
			n.must(neither)
		}},
		{"it announces that even if it has stood down", "n3", func(n *node) {
			n.answeredBy = "n1"
			n.standDown()
			n.must(fences)
			n.announces(true, func() { n.leaveToKubeVip(2, "n3") })
			n.must(neither)
		}},
		{"a standby covers for a dead holder until kube-vip has elected", "n2", func(n *node) {
			n.kubeVipHas(false)
			n.standDown()
			n.finds("n1", Dead)
			n.announces(true, func() { n.wait(backingInterval) })
			n.must(answers)
			n.hear("n3")
			n.must(neither)
		}},
		{"it does not cover for a VIP that has left that holder", "n2", func(n *node) {
			n.kubeVipHas(false)
			n.standDown()
			n.answeredBy = "n3"
			n.finds("n1", Dead)
			n.announces(false, func() { n.wait(second) })
			n.must(neither)
		}},
		{"a takeover outlasts a stand-down, and ends when the holder answers again", "n2", func(n *node) {
			n.kubeVipHas(false)
			n.finds("n1", Dead)
			n.standDown()
			n.must(answers)
			n.answeredBy = "n1"
			n.wait(coverInterval)
			n.must(neither)
		}},
		{"a holder without the address leaves it to kube-vip's leader", "n1", func(n *node) {
			n.kubeVipHas(false)
			n.standDown()
			n.wait(record.HeartbeatPeriod + second)
			n.must(neither)
			n.hear("n3")
			n.wait(time.Minute)
			n.must(neither)
		}},
		{"a VIP that kube-vip drops for want of the API server is covered until that has long been back", "n1",
			func(n *node) {
				n.standDown()
				n.loseAPI()
				n.kubeVipHas(false)
				n.wait(time.Hour)
				n.announces(true, func() { n.wait(coverRepeat) })
				n.must(answers)
				n.apiAway = false
				n.wait(coverTime + record.HeartbeatPeriod)
				n.must(neither)
			}},
		{"also while the agent asks for other nodes", "n1", func(n *node) {
			n.standDown()
			n.carrier(false)
			n.carrier(true)
			n.loseAPI()
			n.kubeVipHas(false)
			n.must(answers)
		}},
		{"one that it gives up on purpose is not", "n1", func(n *node) {
			n.standDown()
			n.kubeVipHas(false)
			n.wait(10 * second)
			n.must(neither)
		}},
	})
}

func TestOfTwoNodesWithTheAddressOneGivesWay(t *testing.T) {
	const arpTick = 3 * second
	winsAgain := func(n *node) {
		n.kubeVipHas(false)
		n.standDown()
		n.kubeVipHas(true)
	}
	playAll(t, []story{
		{"a new node does to a newer one, whose agent repeats itself", "n3", func(n *node) {
			winsAgain(n)
			n.hearEach(arpTick, 2, "n1")
			n.must(neither)
			n.wait(second)
			n.hearEach(backingInterval, 2, "n2")
			n.must(fences)
		}},
		{"two announcements in one instant are those of one tick", "n3", func(n *node) {
			winsAgain(n)
			n.hearEach(ms, 2, "n1")
			n.must(neither)
		}},
		{"it does without waiting for a tick when the balancer names another", "n1", func(n *node) {
			n.answeredBy = "n3"
			n.leaveToKubeVip(2, "n3")
			n.must(fences)
		}},
		{"the node that the balancer names does not, to a kube-vip that goes on announcing", "n1", func(n *node) {
			n.leaveToKubeVip(2, "n1")
			n.hearEach(arpTick, 20, "n3")
			n.must(neither)
		}},
		{"a fence lasts for as long as a kube-vip announces elsewhere", "n3", func(n *node) {
			n.answeredBy = "n1"
			n.standDown()
			n.announces(false, func() { n.hearEach(arpTick, 20, "n1") })
			n.wait(arpTick)
			n.must(fences)
		}},
		{"or the node that the balancer names answers", "n3", func(n *node) {
			n.answeredBy = "n1"
			n.leaveToKubeVip(2, "n1")
			n.wait(time.Minute)
			n.must(fences)
		}},
		{"a fence that lifted in a pause of the other node comes back", "n3", func(n *node) {
			n.standDown()
			n.wait(2 * second)
			n.must(neither)
			n.answeredBy = "n1"
			n.wait(coverInterval)
			n.must(fences)
		}},
		{"a node whose carrier returns asks", "n1", func(n *node) {
			n.standDown()
			n.carrier(false)
			n.answeredBy = "n2"
			n.carrier(true)
			n.must(fences)
		}},
		{"so does an agent that has just found the address there", "n3", func(n *node) {
			n.agent.DeleteAssignment(address.String())
			n.kubeVipHas(false)
			n.answeredBy = "n1"
			a := assigned(1, "n1", "n2")
			a.Spec.AnnouncedBy = v1alpha1.KubeVip
			n.agent.SetAssignment(n.now, a)
			n.announces(false, func() { n.kubeVipHas(true) })
			n.must(fences)
		}},
		{"a fence that lifted by mistake, and is back, displaces nobody", "n1", func(n *node) {
			n.standDown()
			n.hearEach(ms, 2, "n3")
			n.must(neither)
			n.wait(second)
			n.must(neither)
		}},
		{"the last holder takes the VIP back from a kube-vip that never stopped announcing", "n1", func(n *node) {
			n.standDown()
			n.answeredBy = "n3"
			n.hearEach(arpTick, 5, "n3")
			n.must(fences)
			n.announces(true, func() { n.hearEach(arpTick, 1, "n3"); n.wait(soonestRepeat) })
		}},
		{"but not from one that was elected after it", "n1", func(n *node) {
			n.standDown()
			n.answeredBy = "n3"
			n.hearEach(backingInterval, 2, "n3")
			n.announces(false, func() { n.hearEach(arpTick, 20, "n3") })
			n.must(fences)
		}},
		{"two addresses that were left behind do not take turns", "n3", func(n *node) {
			n.answeredBy = "n1"
			n.standDown()
			n.announces(true, func() { n.wait(kubeVipSettles + 2*second) })
			n.hearEach(backingInterval, 2, "n1")
			n.must(fences)
			n.announces(false, func() { n.wait(time.Minute) })
			n.must(neither)
		}},
		{"a node with no part in the VIP knows the holder, and asks when carrier returns", "n5", func(n *node) {
			n.leaveToKubeVip(2, "n1")
			n.wait(time.Minute)
			n.carrier(false)
			n.answeredBy = "n1"
			n.carrier(true)
			n.wait(time.Minute)
			n.must(fences)
		}},
		{"the questions end", "n3", func(n *node) {
			n.leaveToKubeVip(2, "n1")
			n.wait(kubeVipSettles + second)
			asked := n.asked
			n.wait(time.Hour)
			if n.asked != asked {
				n.t.Errorf("it asked %d more times", n.asked-asked)
			}
		}},
	})
}

func TestUnderACapAFencesQuestionsLeaveRoomForAnnouncements(t *testing.T) {
	n := newNode(t, Options{Node: "n3", ARPRate: 2})
	n.answeredBy = "n1"
	n.leaveToKubeVip(1, "n1")
	n.wait(time.Minute)
	n.must(fences)
	other := assigned(1, "n3", "n2")
	other.Name, other.Spec.Addresses = "192.0.2.101", []string{"192.0.2.101"}
	n.announces(true, func() { n.assign(other); n.wait(second) })
}

func TestAForbiddenNodeFencesWhateverFails(t *testing.T) {
	for _, announcer := range []v1alpha1.Announcer{v1alpha1.Agent, v1alpha1.KubeVip} {
		n, a := newNode(t, Options{Node: "n2"}), assigned(1, "n1", "n2")
		a.Spec.AnnouncedBy, a.Spec.AllowedNodes = announcer, &v1alpha1.NodeSet{Nodes: []string{"n1"}}
		n.assign(a)
		n.announces(false, func() {
			for _, fault := range []func(){
				func() { n.finds("n1", Alive, Dead) }, n.loseAPI, func() { n.kubeVipHas(false); n.kubeVipHas(true) },
				func() { n.apiAway = false; n.standDown() }, n.loseAPI,
			} {
				fault()
				n.wait(time.Minute)
				n.must(fences)
			}
		})
		n.agent.DeleteAssignment(a.Name)
		n.next()
		n.must(neither)
	}
}
