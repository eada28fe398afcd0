package peers

import (
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

const (
	// fewestSilentRounds leaves a witness time to answer after a peer has fallen silent.
	fewestSilentRounds = 4
	// gatewayTries is how many pings in a row a gateway may leave unanswered.
	gatewayTries = 8
)

// HeardOnSegment says who has answered since the last round.
type HeardOnSegment struct {
	Peer, Witness, Gateway bool
	// PingedGateway is set if the last round did so.
	PingedGateway bool
	// Stalled is set if the last round was so long ago that another node may have taken over.
	Stalled bool
}

// ReachDetector judges this node's own place on one segment. Like a Detector it counts rounds, and it misses only hosts
// that it has once heard.
type ReachDetector struct {
	// limit is half of takeoverAfter in rounds, so that a node knows that it is cut off before it is taken over.
	limit                           int
	silentRounds                    int
	unansweredByGateway             int
	hadPeer, hadWitness, hadGateway bool
}

// NewReachDetector returns one that finds the node Connected.
func NewReachDetector(takeoverAfter time.Duration) *ReachDetector {
	return &ReachDetector{limit: max(int(takeoverAfter/Interval(takeoverAfter))/2, fewestSilentRounds)}
}

// Round judges the segment, and says whether to ping the witnesses, of which the gateway is one.
func (d *ReachDetector) Round(heard HeardOnSegment) (reach decide.Reach, pingWitnesses bool) {
	d.hadWitness = d.hadWitness || heard.Witness || heard.Gateway
	d.hadPeer = d.hadPeer || heard.Peer
	d.hadGateway = d.hadGateway || heard.Gateway
	d.silentRounds++
	if heard.Peer || heard.Witness || heard.Gateway {
		d.silentRounds = 0
	}
	if heard.Gateway {
		d.unansweredByGateway = 0
	} else if heard.PingedGateway && d.hadGateway {
		d.unansweredByGateway++
	}
	doubtsGateway := d.unansweredByGateway > 0 && d.unansweredByGateway < gatewayTries
	pingWitnesses = d.silentRounds > 1 || doubtsGateway
	switch {
	case heard.Stalled, d.hadWitness && d.silentRounds >= d.limit:
		return decide.Isolated, pingWitnesses
	case !d.hadPeer && d.silentRounds >= d.limit:
		return decide.Unproven, pingWitnesses
	case d.unansweredByGateway >= gatewayTries:
		return decide.WithoutGateway, pingWitnesses
	}
	return decide.Connected, pingWitnesses
}
