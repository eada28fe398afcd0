package move

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
)

const (
	// leaseGrace is how long kube-vip may take to create a Lease.
	leaseGrace = 10 * time.Second
	// startGrace is how long a new Service's pods may take to turn ready.
	startGrace = 2 * time.Minute
)

// starting reports whether the Service is new, has never had its VIP, and waits for a pod on a node that it lists.
func (f Facts) starting() bool {
	decision, service := f.Group.Decision, f.Services[len(f.Services)-1]
	// A node that is backed off has had a pod, and its kube-vip has failed to take the VIP.
	aNodeWasTried := f.Lease != nil && len(f.Lease.Record.BackOffs) > 0
	awaitsPod := !f.Group.HasEndpoints || !decision.Of(decision.Target).Listed && !aNodeWasTried
	return awaitsPod && len(service.Served) == 0 && f.Now.Before(f.startedBy())
}

func (f Facts) startedBy() time.Time {
	return f.Services[len(f.Services)-1].CreationTimestamp.Add(startGrace)
}

// whatKubeVipLacks completes "until", if something is known to keep kube-vip from serving the Services.
func (f Facts) whatKubeVipLacks() string {
	switch service := f.Services[0]; {
	case f.Topology.Fleet.IsElsewhere():
		return "a kube-vip serves namespace " + service.Namespace + ": each has another as its svc_namespace"
	case len(service.Addresses) == 0 && !kubevip.HasDynamicAddress(service.Service):
		return "the Service has an address"
	case f.Group.NeverSaysServing:
		return "its EndpointSlice says serving: true, without which kube-vip takes an endpoint for down"
	case !f.Group.HasEndpoints:
		return "the Service has a ready pod"
	}
	return ""
}

func (f Facts) unheld() Step {
	if target := f.Group.Decision.Target; target != "" {
		return wait(Unheld, "is on no node, and goes to %s once kube-vip there claims it", target)
	}
	if lacks := f.whatKubeVipLacks(); lacks != "" {
		return wait(Unheld, "is on no node, and no node is able to hold it until %s", lacks)
	}
	return wait(Unheld, "is on no node, and no node is able to hold it")
}
