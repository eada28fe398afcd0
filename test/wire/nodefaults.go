//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// nodeDies kills n3, with whatever runs on it.
func nodeDies(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.kill(n3); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: allButN3, watch: t.stillReady()})
}

func (t *trial) kill(node string) error {
	err := t.nodes[node].die()
	t.killProductOn(node)
	return err
}

// stillReady is how long a dead node reads Ready, and so tempts the product to fail back to it.
func (t *trial) stillReady() time.Duration {
	switch {
	case !t.steered() || t.column == withFastAgents:
		return 0
	case t.hasAgents():
		// By then the dead node's Leases have run out, and a failback would have followed.
		return t.opts.timings.LeaseDuration + t.failbackTime()
	case t.opts.timings != standin.DefaultTimings:
		// Second outages are judged at the default timings only.
		return t.opts.timings.LeaseDuration + t.failbackTime()
	}
	return nodeMonitorGrace
}

func cutOff(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.nodes[n3].cutOff(t.apiPort); err != nil {
		return err
	}
	// n3 still looks healthy, so watch long enough to see a failback to it.
	watch := t.opts.timings.LeaseDuration + t.failbackTime()
	return t.finishMeasuring(ctx, ending{right: n2, unsteered: allButN3, watch: watch})
}

func podFailsPastDeadNode(ctx context.Context, t *trial) error {
	return t.withN2Dead(ctx, func() error { return t.setPodsReady(ctx, n3, false) }, t.withoutPodOnN3())
}

func twoNodesDie(ctx context.Context, t *trial) error {
	return t.withN2Dead(ctx, func() error { return t.kill(n3) }, []string{n1})
}

// withN2Dead kills the next node in the priority just before a fault on n3.
func (t *trial) withN2Dead(ctx context.Context, fault func() error, unsteered []string) error {
	// n2 must hold no Lease, or its missing renewals would give its death away.
	if err := t.removeCanary(ctx, n2); err != nil {
		return err
	}
	sampleHolders, err := t.watchLeaseHolders(ctx)
	if err != nil {
		return err
	}
	t.startMeasuring()
	err = errors.Join(t.kill(n2), fault())
	if err == nil {
		err = t.finishMeasuring(ctx, ending{right: n1, unsteered: unsteered, watch: t.stillReady()})
	}
	return errors.Join(err, sampleHolders(sentToDeadNode, n2))
}

// takenOver kills n3 and watches no longer than it takes. It notes how far apart the first VIP and the last come back.
func takenOver(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := errors.Join(t.kill(n3), t.finishMeasuring(ctx, ending{right: n2})); err != nil {
		return err
	}
	t.samples[firstToLast] = []float64{t.samples.worst(untilMoved) - slices.Min(t.samples[untilMoved])}
	return nil
}

// kubeVIPKilled leaves the addresses on n3's interface, and watches until its Leases have been taken.
func kubeVIPKilled(ctx context.Context, t *trial) error {
	t.startMeasuring()
	t.nodes[n3].killKubeVIP()
	watch := t.opts.timings.LeaseDuration + 2*t.opts.timings.LongestLook()
	return t.finishMeasuring(ctx, ending{unsteered: nodeNames, watch: watch})
}

// carrierLost leaves n3 another way to the API server, so that all but the VIPs' link looks healthy.
func carrierLost(ctx context.Context, t *trial) error {
	link, err := t.nodes[n3].addManagementLink()
	if err != nil {
		return err
	}
	t.startMeasuring()
	err = t.nodes[n3].loseCarrier()
	if err == nil {
		err = t.finishMeasuring(ctx, ending{right: n2, watch: t.stillReady()})
	}
	return errors.Join(err, netlink.LinkDel(link))
}
