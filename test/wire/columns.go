//go:build linux

package main

import "time"

// A column is one of the setups that are compared.
type column string

const (
	alone         column = "alone"
	withoutAgents column = "no-agents"
	withAgents    column = "product"
	// withFastAgents and fastKeepalived are tuned to fastTiming.
	withFastAgents column = "product-fast"
	keepalived     column = "keepalived"
	fastKeepalived column = "keepalived-fast"
	metalLB        column = "metallb"
)

// fastTiming is the agent's least --takeover-after, and keepalived's advert_int beside it.
const fastTiming = 100 * time.Millisecond

// allColumns are in the table's order.
var allColumns = []column{alone, withoutAgents, withAgents, withFastAgents, keepalived, fastKeepalived, metalLB}

var columnTitles = map[column]string{
	alone: "kube-vip alone", withoutAgents: "without agents", withAgents: "with agents",
	withFastAgents: "agents at 0.1 s", keepalived: "keepalived", fastKeepalived: "keepalived at 0.1 s",
	metalLB: "MetalLB",
}

// steered reports whether the product runs in it.
func (c column) steered() bool { return c == withoutAgents || c.hasAgents() }

func (c column) hasAgents() bool { return c == withAgents || c == withFastAgents }

// isPeer reports whether another program runs in place of kube-vip.
func (c column) isPeer() bool { return c != alone && !c.steered() }
