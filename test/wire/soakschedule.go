//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	// The next fault follows within these times, if one fits.
	leastFaultGap, mostFaultGap = time.Second, 12 * time.Second
	// recoveryTime is kept free around a fault for causing it and undoing it.
	recoveryTime = 5 * time.Second
	// sparedNode's agent, the balancer and the webhook restart only in the first third, or a leak would never show.
	sparedNode = n2
)

// A part is something that one fault at a time can have.
type part string

const (
	apiPart        part = "API server"
	balancerPart   part = "balancer"
	webhookPart    part = "webhook"
	segmentPart    part = "segment"
	managementPart part = "management link"

	// Each node has its own of these.
	linkPart    part = "link"
	uplinkPart  part = "way to the API server"
	podsPart    part = "pods"
	kubeVIPPart part = "kube-vip"
	agentPart   part = "agent"
	pingPart    part = "pings"
)

var nodeParts = []part{linkPart, uplinkPart, podsPart, kubeVIPPart, agentPart, pingPart}

// A fault is one entry of a schedule. Its times count from the start of the soak.
type fault struct {
	*faultKind
	from, to time.Duration
	// node is empty unless the kind strikes one node. services and order are for the kinds that use them.
	node     string
	services []int
	order    []string
}

// drawSchedule deals the kinds from a shuffled deck, so that each has its turn before any has another.
func drawSchedule(kinds []faultKind, seed uint64, length time.Duration, services int) []fault {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return (least + time.Duration(random.Int64N(int64(most-least)+1))).Round(100 * time.Millisecond)
	}
	var schedule []fault
	var deck []int
	for now := leastFaultGap; now < length; now += between(leastFaultGap, mostFaultGap) {
		mayRestart := now < length/3
		if !mayRestart {
			deck = slices.DeleteFunc(deck, func(i int) bool { return kinds[i].restarts && !kinds[i].onOneNode })
		}
		if len(deck) == 0 {
			deck = random.Perm(len(kinds))
		}
		for position, i := range deck {
			kind, order := &kinds[i], slices.Clone(nodeNames)
			random.Shuffle(len(order), func(a, b int) { order[a], order[b] = order[b], order[a] })
			f := fault{
				faultKind: kind, from: now, to: now + between(kind.least, kind.most),
				order: order, services: random.Perm(services)[:(services+1)/2],
			}
			if kind.onOneNode {
				f.node = order[0]
			}
			endsSpared := kind.restarts && cmp.Or(f.node, sparedNode) == sparedNode
			if f.to <= length && (mayRestart || !endsSpared) && f.fitsAfter(schedule) {
				schedule, deck = append(schedule, f), slices.Delete(deck, position, position+1)
				break
			}
		}
	}
	return schedule
}

// fitsAfter wants one node to stay untouched, so that every VIP has somewhere to go.
func (f fault) fitsAfter(earlier []fault) bool {
	struck := map[string]bool{f.node: true}
	for _, other := range earlier {
		if !other.covers(f.from) {
			continue
		}
		if f.shares(f.takes, other) || f.isHinderedBy(other) || other.isHinderedBy(f) {
			return false
		}
		struck[other.node] = true
	}
	return slices.ContainsFunc(nodeNames, func(node string) bool { return !struck[node] })
}

func (f fault) covers(moment time.Duration) bool {
	return moment >= f.from-recoveryTime && moment <= f.to+recoveryTime
}

func (f fault) isHinderedBy(other fault) bool {
	overlaps := other.covers(f.from) || f.covers(other.from)
	return other.covers(f.from) && f.shares(f.needsAtStart, other) ||
		other.covers(f.to) && f.shares(f.needsAtEnd, other) ||
		overlaps && f.shares(f.needsThroughout, other)
}

// shares reports whether the other fault takes one of some parts. A fault that names no node means those of all.
func (f fault) shares(parts []part, other fault) bool {
	sameNode := f.node == other.node || f.node == "" || other.node == ""
	return slices.ContainsFunc(parts, func(p part) bool {
		return slices.Contains(other.takes, p) && (sameNode || !slices.Contains(nodeParts, p))
	})
}

func (f fault) priority() string { return strings.Join(f.order, ", ") }

func (f fault) String() string {
	name := f.name
	switch {
	case f.node != "":
		name += " on " + f.node
	case f.name == priorityEditedFault:
		name += " to " + strings.Join(f.order, ">")
	}
	return name
}

func describeSchedule(schedule []fault) string {
	var text strings.Builder
	for _, f := range schedule {
		fmt.Fprintf(&text, "  %7.1f to %7.1f s  %s\n", f.from.Seconds(), f.to.Seconds(), f)
	}
	return text.String()
}
