//go:build linux

package main

import (
	"context"
	"strings"
	"time"

	eventsv1 "k8s.io/api/events/v1"
)

// A variant runs scenarios again, to the same thresholds, with other addresses or node names.
type variant struct {
	group      string
	title      string
	layout     layout
	addressing addressing
}

func (v variant) of(list ...scenario) []scenario {
	for i := range list {
		s := &list[i]
		s.name, s.title = v.group+"-"+s.name, v.title+", "+strings.ToLower(s.title)
		s.group, s.layout, s.addressing = v.group, v.layout, v.addressing
		if s.continues != "" {
			s.continues = v.group + "-" + s.continues
		}
	}
	return list
}

// markedPodFailsScenario is for policy Cluster, where the old node goes on serving and so there must be no outage.
var markedPodFailsScenario = scenario{
	name: "pod-fails", title: "Pod fails", run: podFails, takes: 45 * time.Second,
	rows:       []row{{wentStraight, "straight to n2"}, {outage, "outage, s"}, {onTwoNodes, "on two nodes, s"}, {onNoNode, "on no node, s"}},
	thresholds: []threshold{forAll(wentStraight), neverOver(outage, 0)},
}

// sharedPodReturnsScenario wants no handover, because kube-vip would leave a shared address behind.
var sharedPodReturnsScenario = scenario{
	name: "pod-returns", title: "Pod returns", run: sharedPodReturns, takes: 35 * time.Second, continues: "pod-fails",
	rows:       []row{{moved, "VIPs that moved"}, {onTwoNodes, "on two nodes, s"}, {outage, "outage, s"}, {explained, "an Event says why it stays"}},
	thresholds: []threshold{forNone(moved), neverOver(onTwoNodes, 0), neverOver(outage, 0), forAll(explained)},
}

func sharedPodReturns(ctx context.Context, t *trial) error {
	t.startMeasuring()
	if err := t.setPodsReady(ctx, n3, true); err != nil {
		return err
	}
	if err := t.finishMeasuring(ctx, ending{right: n2, unsteered: nodeNames, watch: time.Since(t.window.from) + t.failbackTime()}); err != nil {
		return err
	}
	return t.sampleEvents(ctx, func(event eventsv1.Event) bool { return event.Reason == "SharedAddress" })
}
