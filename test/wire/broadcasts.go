//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/nftables"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

var broadcastsScenario = scenario{
	name: "broadcasts", title: "Broadcasts with many VIPs", run: startingOnN3(countsBroadcasts), takes: 3 * time.Minute,
	agentsOnly: true, byNameOnly: true, crowded: true,
	rows: []row{
		{broadcastsAtRest, "at rest, in a second"}, {broadcastsWithoutBalancer, "without a balancer"},
		{broadcastsInRestarts, "while each agent restarts"},
	},
	agents: &limits{outcomes: unmoved, times: []threshold{
		atMostTimes(broadcastsAtRest, 1.2, alone), atMostTimes(broadcastsWithoutBalancer, 1.2, alone),
		atMostTimes(broadcastsInRestarts, 1.2, alone),
	}},
}

// countsBroadcasts counts for a whole number of ARP ticks each time. kube-vip alone has none of the faults.
func countsBroadcasts(ctx context.Context, t *trial) error {
	const ticks = 6
	// The first seconds after a move are left out.
	err := bed.Sleep(ctx, restTime)
	t.startMeasuring()
	for _, phase := range []struct {
		measure measure
		fault   script
	}{{broadcastsAtRest, nil}, {broadcastsInRestarts, agentsRestartAtOnce}, {broadcastsWithoutBalancer, killBalancer}} {
		length := ticks * t.opts.arpRate
		frames, countErr := countNodesBroadcasts(func() (err error) {
			end := time.Now().Add(length)
			if phase.fault != nil && t.hasAgents() {
				err = phase.fault(ctx, t)
			}
			return errors.Join(err, bed.Sleep(ctx, time.Until(end)))
		})
		t.samples[phase.measure], err = []float64{float64(frames) / length.Seconds()}, errors.Join(err, countErr)
	}
	t.closeWindow(n3)
	return err
}

func agentsRestartAtOnce(ctx context.Context, t *trial) (err error) {
	for _, name := range nodeNames {
		t.nodes[name].killAgent()
		err = errors.Join(err, t.startAgents(ctx))
	}
	return err
}

// countNodesBroadcasts counts the broadcast and multicast frames that the nodes send while do runs.
func countNodesBroadcasts(do func() error) (frames uint64, err error) {
	table := &nftables.Table{Family: nftables.TableFamilyNetdev, Name: "broadcasts"}
	err = nft(fmt.Sprintf(`table netdev %s {
		counter frames {}
		chain in {
			type filter hook ingress devices = { %s } priority 0
			ether daddr & 01:00:00:00:00:00 == 01:00:00:00:00:00 counter name frames
		}
	}`, table.Name, strings.Join(nodeNames, ", ")))
	if err != nil {
		return 0, err
	}
	err = do()
	object, readErr := (&nftables.Conn{}).GetObject(&nftables.CounterObj{Table: table, Name: "frames"})
	if counter, isCounter := object.(*nftables.CounterObj); isCounter {
		frames = counter.Packets
	}
	return frames, errors.Join(err, readErr, nft("delete table netdev "+table.Name))
}
