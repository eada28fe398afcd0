package assignment

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// NotServed is the kind of a time in which a node had the VIP, and did not serve it.
const NotServed record.Kind = "NotServed"

// Reasons for not being served that keep no node from holding the VIP.
const (
	GatewayLost        placement.Reason = "GatewayLost"
	NoServingPod       placement.Reason = "NoServingPod"
	ConnectionsRefused placement.Reason = "ConnectionsRefused"
	ConnectionsDropped placement.Reason = "ConnectionsDropped"
)

// Outage is why the node that has a VIP does not serve it.
type Outage struct {
	// Reason is empty if it is not known to have one.
	Reason placement.Reason
	// Since estimates when it began, if it has only just been found.
	Since time.Time
}

// OutageOn says whether a managed View's VIP is known not to be served on a node that has it. A check that no node
// answers is no such knowledge, since a NetworkPolicy may block it and let clients through.
func OutageOn(view snapshot.View, holder string, now time.Time) Outage {
	if holder == "" {
		return Outage{}
	}
	failed, failsCheck := view.Group.FailedCheck(holder)
	switch outcome := view.Outcome(holder); {
	case failsCheck:
		return Outage{failed.Reason, failed.Since.Time}
	case view.NetworkCheck(holder).HasLostGateway():
		return Outage{GatewayLost, now.Add(-record.NetworkCheckPatience)}
	// Under policy Local, and where kube-vip announces, such a VIP is on no node.
	case view.ByAgent && !view.Group.HasServingPod && view.Group.Decision.Of(holder).Able:
		return Outage{NoServingPod, now}
	case outcome == record.Refused:
		return Outage{ConnectionsRefused, now.Add(-record.ServiceCheckPatience)}
	case outcome == record.DroppedByHolder:
		return Outage{ConnectionsDropped, now.Add(-record.ServiceCheckPatience)}
	}
	return Outage{}
}

// DescribeOutage says which check fails on which node.
func DescribeOutage(reason placement.Reason, node string) string {
	switch reason {
	case placement.NetworkUnreachable:
		return "the network check fails on " + node + ", and passes on other nodes"
	case GatewayLost:
		return "the network check fails on " + node + ", whose gateway has stopped answering"
	case placement.NotServing:
		return "the service check fails on " + node + " for every Service, and passes on another node"
	case ConnectionsRefused:
		return "the service check fails on " + node + ", where connections to the VIP are refused"
	case ConnectionsDropped:
		return "the service check fails on " + node + ", which drops connections that another node accepts"
	case NoServingPod:
		return "no Service on it has a ready pod"
	default:
		return string(reason)
	}
}

// withOutages returns a History in which a time without service has begun or ended.
func withOutages(h v1alpha1.History, view snapshot.View, l Location, now time.Time) v1alpha1.History {
	holder := view.Assignment.Spec.Holder
	outage := OutageOn(view, holder, now)
	if outage.Reason != "" && h.NotServed == nil {
		since := latest(outage.Since, lastEntry(view.Assignment.Status.History), view.Assignment.CreationTimestamp.Time)
		h.NotServed = &v1alpha1.Unheld{Since: record.MicroTime(since), Estimated: true}
	}
	if outage.Reason != "" {
		h.NotServed.Reason = string(outage.Reason)
	}
	goesOn := outage.Reason != "" && l.Holder == holder
	if h.NotServed == nil || goesOn {
		return h
	}
	length := max(now.Sub(h.NotServed.Since.Time), 0).Round(time.Millisecond)
	h.Gaps = withEntry(h.Gaps, v1alpha1.Move{
		Time: metav1.NewTime(now), From: holder, To: l.Holder, Kind: string(NotServed), Reason: h.NotServed.Reason,
		NotServed: &metav1.Duration{Duration: length}, Estimated: true,
	})
	h.NotServed, h.TotalNotServed.Duration = nil, h.TotalNotServed.Duration+length
	return h
}

// TimeNotServed includes a time that has not ended.
func TimeNotServed(h v1alpha1.History, now time.Time) time.Duration {
	return h.TotalNotServed.Duration + lengthSoFar(h.NotServed, now)
}
