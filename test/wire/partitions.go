//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const partitionsGroup = "partitions"

// partitionScenarios split the VIPs' network, while every node still reaches the API server.
func partitionScenarios() []scenario {
	return []scenario{
		{
			name: "path-cut", title: "The path between n3 and n2 is cut", group: partitionsGroup, takes: 35 * time.Second,
			run: startingOnN3(pathCut), agentsOnly: true, rows: []row{outageRow, onTwoNodesRow},
			// n2 takes over once, and is overruled.
			agents: &limits{times: []threshold{neverOver(untilSettled, alarmTime.Seconds())}},
		},
		partitioned("partition-with-holder", "A partition, with the clients beside n3", n3,
			neverOver(clientSwitches, 0), neverOver(lostPackets, 0)),
		// The client goes to n2, and fails back once the partition has healed.
		partitioned("partition-with-backups", "A partition, with the clients beside n2 and n1", n2,
			neverOver(clientSwitches, 2), neverOver(longestGap, 1)),
	}
}

// partitioned parts n3 from the other nodes. The client is the nodes' gateway, and stays with the node clientsSide.
func partitioned(name, title, clientsSide string, targets ...threshold) scenario {
	run := func(ctx context.Context, t *trial) error {
		holders, backups := []*host{t.nodes[n3].host}, []*host{t.nodes[n2].host, t.nodes[n1].host}
		if clientsSide == n3 {
			holders = append(holders, t.client)
		} else {
			backups = append(backups, t.client)
		}
		t.startMeasuring()
		err := whileParted(holders, backups, func() error {
			// It outlasts kube-vip's Leases, and two failbacks.
			err := bed.Sleep(ctx, alarmTime+t.opts.timings.LeaseDuration+2*failbackDelay)
			t.sampleSides(span{t.window.from.Add(alarmTime), time.Now()})
			return err
		})
		return errors.Join(err, t.finishMeasuring(ctx, ending{right: n3}))
	}
	return scenario{
		name: name, title: title, group: partitionsGroup, takes: time.Minute, run: startingOnN3(run), agentsOnly: true,
		gateway: clientAddress, rows: []row{{oneOnEachSide, "the same node answers on each side throughout"}, outageRow},
		agents: &limits{outcomes: []threshold{forAll(oneOnEachSide)}, times: targets},
	}
}

// sampleSides goes by the prober, which hears both sides.
func (t *trial) sampleSides(parted span) {
	t.eachHistory(func(_ *service, _ netip.Addr, h *history) {
		changed := slices.ContainsFunc(h.changes, func(c change) bool { return parted.contains(c.at) })
		isOnBoth := len(h.holders()) == 2 && slices.Contains(h.holders(), n3)
		t.samples[oneOnEachSide] = append(t.samples[oneOnEachSide], oneIf(isOnBoth && !changed))
	})
}

func pathCut(ctx context.Context, t *trial) error {
	t.startMeasuring()
	return whileParted([]*host{t.nodes[n3].host}, []*host{t.nodes[n2].host}, func() error {
		return t.finishMeasuring(ctx, ending{right: n3, watch: alarmTime + t.failbackTime()})
	})
}

// whileParted drops the frames of each side on their way to the other, broadcasts included.
func whileParted(one, other []*host, do func() error) error {
	return withRules(nft, "netdev", dropRules(one, other)+dropRules(other, one), do)
}

func dropRules(senders, receivers []*host) string {
	var rules strings.Builder
	for _, to := range receivers {
		fmt.Fprintf(&rules, "chain to-%[1]s {\ntype filter hook egress device %[1]q priority 0\n", to.name)
		for _, from := range senders {
			fmt.Fprintf(&rules, "ether saddr %s drop\n", from.link.HardwareAddr)
		}
		rules.WriteString("}\n")
	}
	return rules.String()
}
