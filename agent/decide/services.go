package decide

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// This file is what an agent does in the balancer's place while none runs: it follows the pods, and lets go of an
// address that no Service has any more.

// podsRetry passes before a node takes a VIP again for the same pods.
const podsRetry = 15 * time.Second

// Service is what the agent reads of a Service and its EndpointSlices. One that does not exist is the zero Service.
type Service struct {
	// Addresses are those that it has, or asks for.
	Addresses []netip.Addr
	// ReadyOn are the nodes with a ready pod. There are none under policy Cluster, where any node serves.
	ReadyOn []string
}

type knownService struct {
	Service
	// podsChangedAt is when ReadyOn last changed, or was first read.
	podsChangedAt time.Time
}

// BalancerBeat takes in a renewal of the balancer's heartbeat.
func (a *Agent) BalancerBeat(now time.Time) { a.beatAt = now }

// APIAnswered takes in the result of an attempt to renew the agent's own Lease.
func (a *Agent) APIAnswered(answered bool) { a.apiIsAway = !answered }

// balancerRuns gives a new agent time to hear the first heartbeat.
func (a *Agent) balancerRuns(now time.Time) bool {
	return a.startedAt.IsZero() || now.Before(a.balancerGoneAt())
}

func (a *Agent) balancerGoneAt() time.Time {
	return latest(a.beatAt, a.startedAt).Add(record.BalancerGrace)
}

// SetServices takes in all that is known of a Plan's Services.
func (a *Agent) SetServices(now time.Time, services map[types.NamespacedName]Service) {
	before := a.services
	a.services = make(map[types.NamespacedName]knownService, len(services))
	for key, service := range services {
		known, wasKnown := before[key]
		if !wasKnown || !slices.Equal(known.ReadyOn, service.ReadyOn) {
			known.podsChangedAt = now
		}
		known.Service = service
		a.services[key] = known
	}
}

// wantsServices reports whether the node could answer for a VIP, or keeps kube-vip from doing so.
func (s *step) wantsServices(v *vip) bool {
	return v.byAgent && !s.balancerRuns(s.now) && (v.isCandidate || s.isPresent(v))
}

// isGivenUp reports whether each of a VIP's Services is known to have none of its addresses.
func (a *Agent) isGivenUp(v *vip) bool {
	isOfVIP := func(ip netip.Addr) bool { return slices.Contains(v.addresses, ip) }
	for _, key := range v.services {
		if service, known := a.services[key]; !known || slices.ContainsFunc(service.Addresses, isOfVIP) {
			return false
		}
	}
	return true
}

// readyPods counts the VIP's Services that have a ready pod on a node. It is zero for every node while a balancer runs,
// and while the API server is away, since what was last read may then be out of date.
func (a *Agent) readyPods(now time.Time, v *vip, node string) (count int) {
	if a.apiIsAway || a.balancerRuns(now) {
		return 0
	}
	for _, key := range v.services {
		if slices.Contains(a.services[key].ReadyOn, node) {
			count++
		}
	}
	return count
}

func (a *Agent) podsChangedAt(v *vip) (at time.Time) {
	for _, key := range v.services {
		at = latest(at, a.services[key].podsChangedAt)
	}
	return at
}

// activeLacksPods holds once for each change of the pods, and then seldom. Otherwise the node would fight a kube-vip
// that has no pod and cannot be silenced. It waits until the active node no longer insists on the VIP.
func (s *step) activeLacksPods(v *vip) bool {
	active, _ := v.candidateWith(v.active)
	if active.node == "" || s.readyPods(s.now, v, s.options.Node) <= s.readyPods(s.now, v, active.node) {
		return false
	}
	from := s.podsChangedAt(v)
	if !from.After(v.tookOverForPodsAt) {
		from = v.tookOverForPodsAt.Add(podsRetry)
	}
	return s.isOwnTurn(v, latest(from, v.since.Add(young)))
}
