//go:build linux

package main

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const deathsGroup = "two-deaths"

// deathScenarios take the holder and the standby.
func deathScenarios() []scenario {
	return []scenario{
		twoDeaths("die-in-turn", "n3 and then n2 die", 3*time.Second, false),
		twoDeaths("die-together-without-api", "n3 and n2 die together, without the API", 0, true),
		twoDeaths("die-in-turn-without-api", "n3 and then n2 die, without the API", 3*time.Second, true),
	}
}

func twoDeaths(name, title string, pause time.Duration, withoutAPI bool) scenario {
	run := func(ctx context.Context, t *trial) error {
		t.startMeasuring()
		die := func() error {
			return errors.Join(t.kill(n3), bed.Sleep(ctx, pause), t.kill(n2), bed.Sleep(ctx, restTime))
		}
		var err error
		if withoutAPI {
			err = t.whileAPIRefuses(ctx, die)
		} else {
			err = die()
		}
		return errors.Join(err, t.finishMeasuring(ctx, ending{right: n1, watch: t.elapsed() + alarmTime}))
	}
	return scenario{
		name: name, title: title, group: deathsGroup, run: startingOnN3(run), takes: 25 * time.Second, agentsOnly: true,
		gateway: controlPlaneAddress, rows: []row{outageRow},
		agents: &limits{times: []threshold{neverOver(longestGap, secondTurnLimit)}},
	}
}

// secondTurnLimit is for a takeover by the second backup, in seconds.
const secondTurnLimit = 1.2

// addGateway gives the last node that lives a host by which to tell that it is not the one that is cut off.
func (t *trial) addGateway(host netip.Addr) (err error) {
	for _, n := range t.nodes {
		for _, gateway := range t.addresses(host) {
			route := &netlink.Route{Gw: gateway.AsSlice()}
			err = errors.Join(err, n.inside(func() error { return netlink.RouteAdd(route) }))
			t.cleanUps = append(t.cleanUps, func() error { return n.inside(func() error { return netlink.RouteDel(route) }) })
		}
	}
	return err
}
