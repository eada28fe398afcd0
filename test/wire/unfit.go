//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const serviceInterface = "eth1"

var namesTheReasonRow = row{explained, "explain names the reason"}

// unfitScenarios have a preferred node that looks well, and cannot serve the Services.
var unfitScenarios = []scenario{
	{
		name: "service-link-down", title: "Pod returns to a dead serviceInterface", group: "unfit",
		run: serviceLinkDown, takes: 35 * time.Second, localOnly: true, agentsOnly: true,
		rows: []row{namesTheReasonRow}, agents: also(forNone(moved), forAll(explained)),
	},
	{
		name: "service-link-missing", title: "n3 lacks the serviceInterface", group: "unfit",
		run: serviceLinkMissing, takes: 45 * time.Second, productOnly: true,
		rows: []row{
			{untilFirstUp, "until on a node, s"}, onNoNodeRow, {sentToDeadNode, "Lease given to n3"}, namesTheReasonRow,
		},
		// Without agents n1 may win once the gate opens, and a timed handover takes the VIP to n2.
		outcomes: []threshold{forNone(sentToDeadNode), neverOver(drops, 1), forAll(explained)},
		main:     true, agents: also(neverOver(drops, 0), forAll(explained)),
	},
	{
		name: "class-not-served", title: "n3 does not serve the class", group: "unfit",
		run: classNotServed, takes: 35 * time.Second, productOnly: true,
		rows:     []row{{untilFirstUp, "until on a node, s"}, onNoNodeRow, namesTheReasonRow},
		outcomes: []threshold{forAll(wentStraight), neverOver(drops, 0), forAll(explained)},
		main:     true, agents: also(forAll(wentStraight), neverOver(drops, 0), forAll(explained)),
	},
}

// useServiceLinks gives some nodes a second link to the segment, for the trial, and has the Services ask for it.
// It returns the bridge's ends.
func (t *trial) useServiceLinks(nodes ...string) (map[string]netlink.Link, error) {
	t.editService = func(object *corev1.Service) { object.Annotations["kube-vip.io/serviceInterface"] = serviceInterface }
	cables := map[string]netlink.Link{}
	for _, name := range nodes {
		n := t.nodes[name]
		cable, link, err := n.connect(name+"-service", serviceInterface,
			netip.AddrFrom4([4]byte{10, 79, 1, byte(slices.Index(nodeNames, name) + 1)}))
		if err != nil {
			return nil, fmt.Errorf("add a second link: %w", err)
		}
		cables[name], t.cleanUps = cable, append(t.cleanUps, func() error { return netlink.LinkDel(cable) })
		t.prober.recognise(link.HardwareAddr, name)
	}
	return cables, nil
}

func serviceLinkDown(ctx context.Context, t *trial) error {
	cables, err := t.useServiceLinks(nodeNames...)
	if err != nil {
		return err
	}
	if err := t.startOnPreferredNode(ctx); err != nil {
		return err
	}
	err = errors.Join(t.setPodsReady(ctx, n3, false), t.awaitServedBy(ctx, n2), netlink.LinkSetDown(cables[n3]))
	t.startMeasuring()
	if err := errors.Join(err, t.setPodsReady(ctx, n3, true)); err != nil {
		return err
	}
	err = t.finishMeasuring(ctx, ending{right: n2, watch: t.elapsed() + t.failbackTime()})
	t.sampleExplanation(ctx, serviceInterface)
	return err
}

func serviceLinkMissing(ctx context.Context, t *trial) error {
	if _, err := t.useServiceLinks(allButN3...); err != nil {
		return err
	}
	sampleHolders, err := t.watchLeaseHolders(ctx)
	if err != nil {
		return err
	}
	reason := "FailedPickup" // only an agent sees a node's links
	if t.hasAgents() {
		reason = serviceInterface
	}
	return errors.Join(t.createPastN3(ctx, reason), sampleHolders(sentToDeadNode, n3))
}

func classNotServed(ctx context.Context, t *trial) error {
	const class = "wire.test/edge"
	for _, name := range allButN3 {
		t.nodes[name].kubeVIPSpec.Env["lb_class_name"] = class
	}
	t.editService = func(object *corev1.Service) { object.Spec.LoadBalancerClass = ptr.To(class) }
	return t.createPastN3(ctx, "KubeVipAbsent")
}

// createPastN3 watches long enough to see the VIPs handed to n3 after all.
func (t *trial) createPastN3(ctx context.Context, reason string) error {
	if err := errors.Join(t.createWithKubeVIPOn(ctx, nodeNames...), t.awaitHolders(ctx, someHolder)); err != nil {
		return err
	}
	t.sampleExplanation(ctx, reason)
	return t.finishMeasuring(ctx, ending{right: n2, watch: t.elapsed() + t.failbackTime()})
}
