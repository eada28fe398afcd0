//go:build linux

package main

import "time"

// A bound is the longest that sound code can take, however kube-vip's random waits fall.
type bound func(options) time.Duration

const (
	// slack is for the requests between a fault and the Lease's write, and for the suite's own sampling.
	slack = time.Second
	// detection is how long the product takes from a renewal that is due to knowing that the node is dead.
	detection = 800 * time.Millisecond
)

// podFailureGap ends when the next node reads the Lease, which was written at once.
func podFailureGap(o options) time.Duration {
	return o.timings.LongestLook() + slack
}

// podFailureOutage adds that node's first announcement. It is also the longest that kube-vip alone can take.
// Under policy Cluster the old node goes on serving.
func podFailureOutage(o options) time.Duration {
	if !o.local() {
		return 0
	}
	return podFailureGap(o) + o.arpRate
}

// nodeDeathGap starts with the wait for a renewal that does not come. Waiting for the Lease to expire takes longer.
func nodeDeathGap(o options) time.Duration {
	return o.timings.RetryPeriod + detection + podFailureGap(o)
}

func nodeDeathOutage(o options) time.Duration {
	return nodeDeathGap(o) + o.arpRate
}

// shortDrainOutage is for a pod that exits while its node still announces. The new holder's next tick ends it.
func shortDrainOutage(o options) time.Duration {
	if !o.local() {
		return 0
	}
	return o.arpRate + slack
}
