package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

const (
	stepTimeout    = time.Minute
	reportInterval = 200 * time.Millisecond
)

// narration remembers what has been told.
type narration struct {
	step        int
	stepBegan   time.Time
	toldChanges int
	toldHolder  string
	// toldAgent is the node whose agent announces the VIP.
	toldAgent  string
	toldEvents map[types.UID]bool
}

func (n *narration) begin(title string) {
	n.step++
	n.stepBegan = time.Now()
	fmt.Printf("\n%d. %s\n", n.step, title)
}

func (n *narration) say(format string, args ...any) {
	fmt.Printf("  %5.1f s  %s\n", time.Since(n.stepBegan).Seconds(), fmt.Sprintf(format, args...))
}

// follow tells what happens until the VIP has settled on the node, and its agent announces it.
func (d *demo) follow(ctx context.Context, node string) error {
	// Two renewals: time for the balancer to see that the move is done, and to say so.
	settled := 2 * standin.FastTimings.RetryPeriod
	return bed.Until(ctx, stepTimeout, func() error {
		return bed.Throughout(ctx, settled, func() error {
			d.report(ctx)
			if holders := d.segment.Holders(vip); !slices.Equal(holders, []string{node}) {
				return fmt.Errorf("the VIP is on %v, not on %s alone", holders, node)
			}
			if d.toldAgent != node {
				return fmt.Errorf("the VIP has not been given to the agent on %s", node)
			}
			return nil
		})
	})
}

// report tells what is new. A failed read only delays the telling to the next call.
func (d *demo) report(ctx context.Context) {
	for _, change := range d.segment.History(vip)[d.toldChanges:] {
		d.toldChanges++
		if len(change.Holders) == 0 {
			d.say("VIP    %s is on no node", vip)
		} else {
			d.say("VIP    %s is on %s", vip, strings.Join(change.Holders, " and "))
		}
	}
	if a, err := d.bed.Assignment(ctx, vip); err == nil && a.Spec.AnnouncedBy == v1alpha1.Agent &&
		a.Spec.Holder != d.toldAgent {
		d.toldAgent = a.Spec.Holder
		d.say("Agent  the VIPAssignment names the one on %s", d.toldAgent)
	}
	if holder, err := d.bed.LeaseHolder(ctx, namespace, serviceName); err == nil && holder != d.toldHolder {
		d.toldHolder = holder
		switch {
		case holder == "":
			d.say("Lease  released")
		case d.nodes[holder] == nil:
			d.say("Lease  held by the placeholder %q, while the old holder lets go", holder)
		default:
			d.say("Lease  held by %s", holder)
		}
	}
	if d.toldEvents == nil {
		d.toldEvents = map[types.UID]bool{}
	}
	events, _ := d.bed.ServiceEvents(ctx, namespace, serviceName)
	for _, event := range events {
		if !d.toldEvents[event.UID] {
			d.toldEvents[event.UID] = true
			d.say("Event  %s: %s", event.Reason, event.Note)
		}
	}
}
