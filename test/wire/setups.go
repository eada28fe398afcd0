//go:build linux

package main

import (
	"time"
)

// What a move must achieve at any site.
var (
	siteMove        = &limits{outcomes: oneMove, times: noFight.times, noTarget: true}
	sitePlannedMove = &limits{outcomes: plannedMove.outcomes, times: noFight.times, noTarget: true}
)

func setup(name, title string, outcomes *limits, steps ...siteScript) scenario {
	return scenario{
		name: "setup-" + name, title: title, run: onSite(steps...), takes: 15 * time.Second,
		agentsOnly: true, agents: outcomes,
	}
}

// needing marks a scenario that only a kube-vip with some trait can play.
func (s scenario) needing(trait string, has func(kubeVIPBinary) bool) scenario {
	s.lacks = func(b kubeVIPBinary) string {
		if has(b) {
			return ""
		}
		return "a kube-vip that " + trait
	}
	return s
}

func knowsSubnets(b kubeVIPBinary) bool { return !b.standIn }

func followsAddress(b kubeVIPBinary) bool { return !b.versionIn("v0.0.0", "v0.9.0") }

func needsNoEndpoints(b kubeVIPBinary) bool { return !b.standIn && !b.versionIn("v0.0.0", "v1.2.1") }

func (s scenario) endingAnywhere() scenario {
	s.endsAnywhere = true
	return s
}

// These undo the suite's own setting, so that a kernel answers ARP on any interface for any address that it has.
var answersAnywhere, noPathFilter = tune("all/arp_ignore", "0"), tune("all/rp_filter", "0")

// setupScenarios are networks and settings that people have reported trouble with.
var setupScenarios = []scenario{
	setup("control-plane", "The control plane's VIP is a Service's too", sitePlannedMove,
		servesControlPlane, ledByN1, ingressOnControlPlaneVIP, placed, evacuated),
	setup("other-subnet", "VIPs in another subnet, strict rp_filter", sitePlannedMove,
		ownSubnet, clientIsGateway, tune("all/rp_filter", "1"), ledByN1, placed, evacuated),
	setup("unrouted-subnet", "VIPs in a subnet to which only kube-vip adds a route", also(forNone(hadOutage)),
		ownSubnet, ledByN1, staysServed).endingAnywhere().needing("knows vip_subnet", knowsSubnets),
	setup("bridge", "A bridge that is made anew, then node dies", siteMove,
		bridged, ledByN1, placed, networkRestarts, n3Dies),
	setup("second-nic", "Two NICs on one LAN", sitePlannedMove,
		withoutLocalRoute, answersAnywhere, noPathFilter, secondNICs(true), ledByN1, placed, evacuated),
	setup("spare-nic", "A second NIC without an address", sitePlannedMove,
		withoutLocalRoute, answersAnywhere, noPathFilter, tune("default/rp_filter", "0"), secondNICs(false),
		ledByN1, placed, evacuated),
	setup("ipvs", "IPVS without strictARP", sitePlannedMove,
		withoutLocalRoute, answersAnywhere, electedPerService, placed, underIPVS, evacuated),
	setup("interface-names", "Another interface name on each node", sitePlannedMove,
		namedUnalike, ledByN1, placed, evacuated),
	setup("mac-changes", "The holder's MAC address changes", sitePlannedMove, ledByN1, placed, macChanges),
	setup("firewall-reload", "A firewall flushes the ruleset", sitePlannedMove, ledByN1, placed, firewallsReload),
	// Under a global election kube-vip v1.2.3 itself does not take up the new address.
	setup("address-changes", "spec.loadBalancerIP is edited", sitePlannedMove,
		byLoadBalancerIP, electedPerService, placed, readdressed, evacuated,
	).needing("follows a change of address", followsAddress),
	setup("recreated", "A Service is deleted and created again", sitePlannedMove,
		electedPerService, placed, recreated, evacuated),
	setup("no-endpoints", "A Service without endpoints", sitePlannedMove,
		withoutEndpoints, electedPerService, placed, evacuated,
	).needing("knows allow-reconcile-without-endpoints", needsNoEndpoints),
	setup("leader-without-pod", "The global leader loses its pod", sitePlannedMove,
		ledByN1, placed, podsLeaveN1, evacuated),
}
