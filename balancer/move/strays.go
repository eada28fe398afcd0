package move

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// This file finds out whether more nodes than one answer for a VIP, or none does.

// announcer is a host beside the holder that answers for a VIP.
type announcer struct {
	node string
	// reason is that of the Event, and why ends in the cure.
	reason, why string
}

// secondAnnouncer returns a host that is known to answer for the VIP beside its holder, or the zero announcer.
func (f Facts) secondAnnouncer() announcer {
	if f.at.Holder == "" {
		return announcer{}
	}
	for _, node := range slices.Sorted(maps.Keys(f.Reports)) {
		switch report := f.Reports[node]; {
		case report.Rival != "":
			return announcer{f.Topology.HostWith(report.Rival), reasonTwoAnnouncers, "the agent on " + node +
				" hears that host announce it. Remove the address there; to find it, run: ip address show to " +
				f.Assignment.Spec.Addresses[0]}
		case report.Stray && f.at.Ready && f.kubeVipUsesARP() && node != f.at.Holder && !f.renewedBy(node):
			return announcer{node, reasonLeftBehind, "kube-vip has left the address there. To remove it, " + f.howToClear(node)}
		}
	}
	if f.ByAgent || f.Topology.Fleet.Like("").Mode.IsRouted() {
		return announcer{}
	}
	for _, lease := range f.leases() {
		switch node := lease.Node(f.Topology); {
		case node == f.at.Holder || node == "" || !f.Now.Before(f.expiry(lease)) || f.Topology.Fleet.AbsentFrom(node):
		case lease != f.Leader:
			return announcer{node, reasonSharedAddress, f.whySeparateLeases()}
		case f.Topology.Fleet.On(node).Election == kubevip.Global:
			return announcer{node, reasonElectionOff, "kube-vip there still leads the global election, and has every " +
				"address. Give it the others' settings: to restart it, " + f.Topology.Fleet.On(node).HowToRestart()}
		}
	}
	if first := f.Group.OwnersNode; first != "" && first != f.at.Holder && !f.leaseless {
		return announcer{first, reasonSharedAddress, f.whySeparateLeases()}
	}
	return announcer{}
}

func (f Facts) whySeparateLeases() string {
	why := "the Services that share it have a Lease each. Run the agents, which keep it on one node"
	isLocal := func(service *snapshot.Service) bool { return service.Local }
	switch {
	case f.Group.Guest:
		return why + ", or give this Service an address of its own."
	case slices.ContainsFunc(f.Group.Members, isLocal) || !f.Topology.Fleet.Like("").TakesLeaseNames():
		return why + ", or merge them into one Service."
	}
	return fmt.Sprintf("%s, or give them one %s and then restart kube-vip.", why, kubevip.LeaseNameKey)
}

// kubeVipUsesARP reports whether the address is on the interface of each node that answers for it, and of no other.
func (f Facts) kubeVipUsesARP() bool {
	return !f.ByAgent && f.Topology.Fleet.Like("").Mode == kubevip.ARP &&
		kubevip.WhyOnlyKubeVipAnnounces(f.Group.Lead.Service) == ""
}

// isMissing reports whether the holder's agent finds that kube-vip has not added the address.
func (f Facts) isMissing() bool { return f.Reports[f.at.Holder].Missing && f.kubeVipUsesARP() }

// howToClear says how to end a node's answers. A kube-vip that has kept a shared address adds it back at each tick.
func (f Facts) howToClear(node string) string {
	pod, lead := f.Topology.Fleet.On(node), f.Group.Lead
	killed := slices.ContainsFunc(f.Assignment.Status.Moves, func(move v1alpha1.Move) bool {
		return move.From == node && f.wasKilledIn(move)
	})
	if f.Group.Shared() && pod.Running && !killed {
		return pod.HowToRestart()
	}
	return kubevip.HowToRemove(f.Addresses, node, cmp.Or(lead.Annotations[kubevip.VLANKey], lead.Interface, pod.Interface))
}

// wasKilledIn reports whether the kube-vip that a move left was killed while it had the address.
func (f Facts) wasKilledIn(move v1alpha1.Move) bool {
	killedAt, timings := f.Topology.Fleet.On(move.From).KilledAt, f.Timings(move.From)
	return killedAt.After(move.Time.Add(-timings.Duration-2*timings.PickupWindow())) &&
		killedAt.Before(move.Time.Add(timings.ReleaseDelay()))
}

// warnOfLeftBehind names each former holder that may have kept the address, and has no agent to say whether it has.
func (f Facts) warnOfLeftBehind(step Step) Step {
	if f.Assignment == nil || !f.Leads() || f.Topology.Fleet.Like("").Mode.IsRouted() {
		return step
	}
	seen := sets.New(f.at.Holder)
	for _, move := range f.Assignment.Status.Moves {
		pod, left := f.Topology.Fleet.On(move.From), move.Time.Time
		if seen.Has(move.From) || !f.IsAlive(move.From) || f.Topology.Agent(move.From) != nil {
			continue
		}
		seen.Insert(move.From)
		switch {
		case f.wasKilledIn(move):
			step = step.warn(reasonLeftBehind, move.From, "kube-vip on %s was killed while it had this address, and "+
				"may have left it there. To remove it, %s", move.From, f.howToClear(move.From))
		case f.Group.LeavesAddress && pod.Running && !pod.StartedAt.After(left):
			step = step.warn(reasonKubeVipFault, move.From, "kube-vip on %s may still have this address, which it "+
				"keeps when it loses the Lease. To remove it, %s", move.From, f.howToClear(move.From))
		}
	}
	return step
}
