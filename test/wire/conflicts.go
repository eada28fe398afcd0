//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	eventsv1 "k8s.io/api/events/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

var conflictScenarios = []scenario{{
	name: "address-taken", title: "Another host has the address", group: servingGroup, run: addressTaken,
	takes: 90 * time.Second, agentsOnly: true, ownEnding: true,
	rows: []row{{explained, "an Event names the host"}}, agents: also(forAll(explained)),
}}

// addressTaken has a host that only answers ARP take every second address before the Service exists, and the others
// once the agents announce them.
func addressTaken(ctx context.Context, t *trial) error {
	const firstProbe, laterProbe = 15 * time.Second, 75 * time.Second
	stranger, err := addHost("stranger", nil)
	if err != nil {
		return err
	}
	t.cleanUps = append(t.cleanUps, func() error { return netlink.LinkDel(stranger.cable) })
	namesIt := func(event eventsv1.Event) bool {
		return event.Reason == "AddressConflict" && strings.Contains(event.Note, stranger.link.HardwareAddr.String())
	}
	take := func(first int) (err error) {
		for i := first; i < len(t.services); i += 2 {
			err = errors.Join(err, stranger.inside(func() error { return bringUp(hostInterface, t.services[i].vips...) }))
		}
		return err
	}
	awaitEvents := func(patience time.Duration, wanted int) error {
		return bed.Until(ctx, patience, func() error {
			t.samples[explained] = nil
			err := errors.Join(bed.Sleep(ctx, time.Second), t.sampleEvents(ctx, namesIt))
			if named, _ := t.samples.count(explained); err == nil && named < wanted {
				return fmt.Errorf("the host is named for %d addresses, want %d", named, wanted)
			}
			return err
		})
	}
	err = errors.Join(take(0), t.createWithKubeVIPOn(ctx, nodeNames...))
	if err := errors.Join(err, awaitEvents(firstProbe, (len(t.services)+1)/2)); err != nil {
		return err
	}
	return errors.Join(take(1), awaitEvents(laterProbe, len(t.services)))
}
