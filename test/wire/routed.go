//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	eventsv1 "k8s.io/api/events/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// routedScenarios have kube-vip draw traffic by routes. There a node holds a VIP while it has or advertises its route.
var routedScenarios = slices.Concat(
	inRoutedMode("table", "Routing table", false, useRoutingTables),
	inRoutedMode("bgp", "BGP", true, useBGP),
)

func inRoutedMode(name, title string, needsBIRD bool, use script) []scenario {
	answeredRow := row{answeredARP, "a node answered ARP"}
	handover := []threshold{forAll(wentStraight), neverOver(onNoNode, 0), forNone(answeredARP)}
	leftAlone := []threshold{forAll(advertisedByAll), forAll(explained), forNone(answeredARP)}
	list := []scenario{
		{
			name: name + "-handover", title: title + ", priority edited", run: routedHandover, takes: 45 * time.Second,
			rows:     []row{straightToN2Row, onNoNodeRow, onTwoNodesRow, outageRow, answeredRow},
			outcomes: handover, agents: also(handover...),
		},
		{
			name: name + "-no-election", title: title + " without election", run: everyNodeAdvertises,
			takes: 25 * time.Second, ownEnding: true,
			rows:     []row{{advertisedByAll, "on every node throughout"}, {explained, "an Event says so"}, answeredRow},
			outcomes: leftAlone, agents: also(leftAlone...),
		},
	}
	for i, s := range list {
		list[i].group, list[i].layout, list[i].lacks, list[i].productOnly = "routed", routed, lacksRoutes, true
		list[i].needsBIRD = needsBIRD
		list[i].run = func(ctx context.Context, t *trial) error {
			if err := use(ctx, t); err != nil {
				return err
			}
			err := s.run(ctx, t)
			t.eachHistory(func(_ *service, _ netip.Addr, h *history) {
				t.samples[answeredARP] = append(t.samples[answeredARP], oneIf(h.answeredARP))
			})
			return err
		}
	}
	return list
}

func lacksRoutes(b kubeVIPBinary) string {
	if b.standIn {
		return "a kube-vip that writes routes"
	}
	return ""
}

func routedHandover(ctx context.Context, t *trial) error {
	if err := errors.Join(t.startKubeVIPsInTurn(ctx), t.awaitServedBy(ctx, n3)); err != nil {
		return err
	}
	t.startMeasuring()
	if err := t.setPriorities(ctx, n2First); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n2})
}

func everyNodeAdvertises(ctx context.Context, t *trial) error {
	for _, n := range t.nodes {
		n.kubeVIPSpec.GlobalElection = true
		if err := t.startUntilConnected(ctx, n); err != nil {
			return err
		}
	}
	all := func(holders int) bool { return holders == len(nodeNames) }
	if err := errors.Join(t.createServices(ctx), t.awaitHolders(ctx, all)); err != nil {
		return fmt.Errorf("wait for every node's route: %w", err)
	}
	t.startMeasuring()
	if err := errors.Join(t.setPriorities(ctx, n2First), bed.Sleep(ctx, alarmTime)); err != nil {
		return err
	}
	t.closeWindow("")
	t.eachHistory(func(_ *service, _ netip.Addr, h *history) {
		fewer := h.spansWith(t.window, func(holders int) bool { return !all(holders) })
		t.samples[advertisedByAll] = append(t.samples[advertisedByAll], oneIf(len(fewer) == 0))
	})
	return t.sampleEvents(ctx, func(event eventsv1.Event) bool { return event.Reason == "EveryNodeAdvertises" })
}
