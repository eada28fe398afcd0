package simulation

import (
	"slices"
	"time"
)

// agentFaults are drawn only where there are agents.
var agentFaults = []faultKind{
	{"two nodes are partitioned", sparesKubeVip, &promise{overlap: overruled}, partition},
	{"node is partitioned from all", hitsNode, &promise{gap: takeover, overlap: brief}, isolate},
	{"node is paused", hitsLink, &promise{gap: takeover, overlap: brief}, pause},
	{"node is paused for a moment", hitsLink, &promise{gap: moment, still: true}, pause},
	{"node is paused, and the balancers stop", hitsLink, nil, func(n *node, f fault, by int) {
		pause(n, f, by)
		n.after(time.Duration(f.count)*time.Second, func() { n.stopBalancers(by) })
	}},
	{"link loses carrier", hitsNode, &promise{gap: takeover, overlap: brief}, loseCarrier},
	{"only link loses carrier", hitsLink, &promise{gap: takeover, overlap: brief}, func(n *node, f fault, by int) {
		loseCarrier(n, f, by)
		pause(n, f, by)
	}},
	{"switch is down", hitsAPI, &promise{gap: never, still: true}, func(n *node, _ fault, by int) {
		for _, each := range n.nodes {
			each.paused += by
		}
		n.api.stalls += by
	}},
	{"kube-vip is killed", hitsNode, &promise{overlap: brief}, killKubeVip},
	{"agent is dead", hitsAgent, unnoticed, onAgents(killAgent)},
	{"agent restarts", hitsAgent, unnoticed, onAgents(killAgent)},
	{"agent is frozen", hitsAgent, unnoticed, onAgents(func(n *node, _ fault, by int) { n.freezeAgent(by) })},
	{"agent is stale", hitsAgent, unnoticed, onAgents(lagWatches)},
	{"agent is cut off", hitsAgent, unnoticed, onAgents(func(n *node, _ fault, by int) { n.agentCutOff += by })},
	{"agent is cut off, then its pod fails", hitsAgent, nil, func(n *node, f fault, by int) {
		n.everFaulty, n.agentCutOff = true, n.agentCutOff+by
		n.after(time.Duration(f.count)*time.Second, func() { n.failPod(by) })
	}},
	{"node dies, and the agents are cut off", hitsNode, nil, func(n *node, f fault, by int) {
		die(n, f, by)
		for _, each := range n.nodes {
			each.everFaulty, each.agentCutOff = true, each.agentCutOff+by
		}
	}},
	{"pod fails without a balancer", hitsNode, &promise{outage: time.Second}, func(n *node, _ fault, by int) {
		n.stopBalancers(by)
		n.after(5*time.Second, func() { n.failPod(by) })
	}},
	{"agents are upgraded", sparesKubeVip, unnoticed, upgradeAgents},
	{"balancer's writes are refused", sparesKubeVip, unnoticed, refuseWrites},
	{"etcd is restored", sparesKubeVip, nil, restoreAssignments},
	{forbidding, hitsNode, &promise{}, func(n *node, _ fault, by int) {
		n.forbidden += by
		n.changed()
	}},
	{deletion, sparesKubeVip, unnoticed, deleteAssignments},
	{"announcements are lost", sparesKubeVip, unnoticed, func(n *node, _ fault, by int) { n.lossy += by }},
	{"API is away for long", hitsAPI, unnoticed, loseAPI},
}

const forbidding, deletion = "a hard rule forbids a node", "assignments are deleted"

const moment = 400 * time.Millisecond

var fixedLengths = map[string]time.Duration{
	"node is paused for a moment": moment, "agent restarts": moment, "switch is down": 10 * time.Second,
	"API is away for long": 2 * time.Minute,
}

func isolate(n *node, _ fault, by int) { n.isolated += by }

func killAgent(n *node, _ fault, by int) { n.agentDown += by }

// onAgents makes a fault of one node's agent, or now and then of all.
func onAgents(apply func(*node, fault, int)) func(*node, fault, int) {
	return func(n *node, f fault, by int) {
		for _, each := range n.nodes {
			if each == n || f.count == 0 {
				each.everFaulty = true
				apply(each, f, by)
			}
		}
	}
}

func partition(n *node, f fault, by int) {
	other := n.other(f)
	n.partitioned[other.index] += by
	other.partitioned[n.index] += by
	n.everFaulty, other.everFaulty = true, true
}

// pause takes a node off every network. Its programs run on.
func pause(n *node, _ fault, by int) {
	n.paused += by
	n.cutOff += by
}

func loseCarrier(n *node, _ fault, by int) {
	n.noCarrier += by
	n.linksChanged()
}

func killKubeVip(n *node, _ fault, by int) {
	for _, e := range n.electors() {
		e.leftBehind = e.isOnInterface()
	}
	n.kubeVipDown += by
	n.restartKubeVip(by, false)
}

// lagWatches delays the assignments, and in half of the cases the balancer's heartbeat too.
func lagWatches(n *node, f fault, by int) {
	lag := time.Duration(by*(1+f.count*f.count)) * time.Second / 2
	n.assignmentLag += lag
	if f.node != f.count%2 {
		n.beatLag += lag
	}
}

func upgradeAgents(n *node, _ fault, by int) {
	for i, each := range n.nodes {
		n.after(time.Duration(i)*5*time.Second, func() {
			if by > 0 && len(each.agents) == 1 {
				each.startAgent()
			}
		})
	}
}

// refuseWrites leaves the balancers their election, and in half of the cases every Lease.
func refuseWrites(n *node, f fault, by int) {
	n.api.refusesAssignments += by
	if f.count%2 == 0 {
		n.api.refusesLeases += by
	}
}

func restoreAssignments(n *node, f fault, by int) {
	backup := n.now - time.Duration(1+f.count)*5*time.Second
	for _, v := range n.vips {
		for _, old := range slices.Backward(v.stored) {
			if by > 0 && old.at <= backup {
				n.api.putAssignment(old.DeepCopy())
				break
			}
		}
	}
}

func deleteAssignments(n *node, _ fault, by int) {
	for _, v := range n.vips {
		if stored := n.api.assignments[v.address]; stored != nil && by > 0 {
			n.api.deleteAssignment(stored)
		}
	}
}

func loseAPI(n *node, f fault, by int) {
	if f.count%2 == 0 {
		n.api.stalls += by
	} else {
		n.api.refusals += by
	}
}

func (w *world) stopBalancers(by int) {
	for _, r := range w.replicas {
		r.balancerDown += by
		r.follow()
	}
}
