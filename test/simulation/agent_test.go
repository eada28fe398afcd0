package simulation

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	runner "github.com/kube-vip-balancer/kube-vip-balancer/agent"
	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	interfaceName    = "eth0"
	heartbeatTimeout = 1500 * time.Millisecond
	heartbeatRetry   = 500 * time.Millisecond
)

var (
	agentNamespace = record.AgentNamespace(productNamespace)
	heartbeatKey   = snapshot.Key{Namespace: agentNamespace, Name: record.HeartbeatLease}
)

// vipSet has a bit for each VIP.
type vipSet uint

func (s vipSet) has(v *vip) bool { return s&(1<<v.index) != 0 }

// agent is one run of a node's agent: the real decisions, in a model of the program around them.
type agent struct {
	*world
	node    *node
	decider *decide.Agent
	plan    decide.Plan
	// started is set once it has the node's lock.
	started bool
	// reach is what its pings say of its own node, and reachDue what they will if the network stays as it is.
	reach, reachDue     decide.Reach
	hadWitness, hadHost bool
	peers               []*peer
	// These are its watches.
	assignments, beats, services stream
	ended                        bool
	// backlog has what has happened while it was frozen.
	backlog []func()
	stepAt  time.Duration

	writing, writeFailed bool
	// reported is the last Report that was stored, and encoded its annotation.
	reported        record.Report
	encoded         map[string]string
	reportedPeriod  time.Duration
	triedAt, beatAt time.Duration
}

// followAgents starts and ends the node's agent as the faults on it say.
func (n *node) followAgents() {
	switch wanted := n.hasAgent && n.dead+n.agentDown == 0; {
	case wanted && len(n.agents) == 0:
		n.startAgent()
	case !wanted:
		n.endAgents(len(n.agents))
	}
	for _, a := range n.agents {
		for n.agentFrozen == 0 && len(a.backlog) > 0 {
			do := a.backlog[0]
			a.backlog = a.backlog[1:]
			a.run(do)
		}
		if n.agentFrozen == 0 && a.started {
			a.step()
		}
	}
}

func (n *node) startAgent() {
	a := &agent{world: n.world, node: n}
	n.agents = append(n.agents, a)
	a.later(between(n.rand, 0, time.Second), a.sync)
}

// endAgents ends the oldest few. There are two only during an upgrade.
func (n *node) endAgents(count int) {
	for _, a := range n.agents[:count] {
		n.logf("an agent on %s ends", n.name)
		a.ended, a.assignments.closed, a.beats.closed, a.services.closed = true, true, true, true
	}
	n.agents = n.agents[count:]
	if n.dead > 0 {
		n.enforce(0, 0)
	} else if count > 0 {
		n.letRunOut()
	}
}

func (n *node) freezeAgent(by int) {
	n.agentFrozen += by
	if by > 0 {
		n.letRunOut()
	}
}

// letRunOut ends what is in force on the node, unless an agent renews it first.
func (n *node) letRunOut() {
	renewals := n.renewals
	n.after(record.AgentGrace-between(n.rand, 0, runner.RenewInterval), func() {
		if n.renewals == renewals {
			n.enforce(0, 0)
		}
	})
}

func (n *node) enforce(answered, fenced vipSet) {
	changed := (answered ^ n.answered) | (fenced ^ n.fenced)
	n.answered, n.fenced, n.renewals = answered, fenced, n.renewals+1
	for _, v := range n.vips {
		if changed.has(v) {
			n.logf("%s, for %s: answers %v, fences %v", n.name, v.name, answered.has(v), fenced.has(v))
			v.account()
		}
	}
}

// agentLink is what becomes of a request by the node's agent.
func (n *node) agentLink() link {
	if n.agentCutOff > 0 {
		return hangs
	}
	return n.api.linkFrom(n)
}

func (a *agent) time() time.Time { return a.node.clock.Now() }

func (a *agent) run(do func()) {
	switch {
	case a.ended:
	case a.node.agentFrozen > 0:
		a.backlog = append(a.backlog, do)
	default:
		do()
	}
}

func (a *agent) later(delay time.Duration, do func()) { a.after(delay, func() { a.run(do) }) }

// sync lists the assignments. Until then the agent does nothing.
func (a *agent) sync() {
	if a.node.agentLink() != up {
		a.atNextFault(func() { a.run(a.sync) })
		return
	}
	a.logf("an agent on %s has synced", a.node.name)
	a.decider = decide.New(decide.Options{
		Node: a.node.name, KeepConnections: true, TakeoverAfter: takeoverAfter, ARPRate: a.arpRate,
	})
	for _, v := range a.vips {
		if stored := a.api.assignments[v.address]; stored != nil {
			a.decider.SetAssignment(a.time(), stored)
		}
	}
	blocked := func() bool { return a.node.agentLink() != up }
	a.assignments = stream{world: a.world, blocked: blocked, lag: &a.node.assignmentLag}
	a.beats = stream{world: a.world, blocked: blocked, lag: &a.node.beatLag}
	a.services = stream{world: a.world, blocked: blocked, lag: &a.node.assignmentLag}
	// The DaemonSet ends the old agent once the new one is ready, which frees the lock.
	a.node.endAgents(slices.Index(a.node.agents, a))
	a.readLinks()
	answered := map[netip.Addr]bool{}
	for _, v := range a.vips {
		answered[v.ip] = a.node.answers(v)
	}
	a.decider.Start(a.time(), answered)
	a.started = true
	a.step()
}

// synced calls tell for each agent that has read the cluster.
func (w *world) synced(tell func(*agent)) {
	for _, n := range w.nodes {
		for _, a := range n.agents {
			if a.decider != nil {
				tell(a)
			}
		}
	}
}

func (a *agent) sendAssignment(assignment *v1alpha1.VIPAssignment, deleted bool) {
	a.assignments.send(func() {
		a.run(func() {
			if deleted {
				a.decider.DeleteAssignment(a.time(), assignment.Name)
			} else {
				a.decider.SetAssignment(a.time(), assignment)
			}
			a.readLinks()
		})
	})
}

// sendServices tells an agent that has asked for them of the Services and their pods.
func (a *agent) sendServices() {
	if len(a.plan.Services) == 0 {
		return
	}
	var readyOn []string
	for _, n := range a.nodes {
		if n.podReady() && a.policy == corev1.ServiceExternalTrafficPolicyLocal {
			readyOn = append(readyOn, n.name)
		}
	}
	services := map[types.NamespacedName]decide.Service{}
	for _, v := range a.vips {
		for _, name := range v.serviceNames() {
			key := types.NamespacedName{Namespace: namespace, Name: name}
			services[key] = decide.Service{Addresses: []netip.Addr{v.ip}, ReadyOn: readyOn}
		}
	}
	a.services.send(func() {
		a.run(func() {
			if len(a.plan.Services) > 0 {
				a.decider.SetServices(a.time(), services)
				a.step()
			}
		})
	})
}

func (a *agent) sendBeat() {
	a.beats.send(func() {
		a.run(func() {
			a.decider.BalancerBeat(a.time())
			a.step()
		})
	})
}

// linksChanged tells the node's agents of a change of carrier, or of kube-vip's addresses.
func (n *node) linksChanged() {
	for _, a := range n.agents {
		if a.decider != nil {
			a.later(hop, a.readLinks)
		}
	}
}

func (a *agent) readLinks() {
	present := map[netip.Addr]string{}
	for _, v := range a.vips {
		if v.onNode(a.node, (*elector).isOnInterface) && a.decider.IsVIP(v.ip) {
			present[v.ip] = interfaceName
		}
	}
	a.decider.SetLinks(a.time(), map[string]bool{interfaceName: a.node.noCarrier == 0}, present)
	a.step()
}

// step carries out the next Plan.
func (a *agent) step() {
	if !a.started {
		return
	}
	before := a.plan
	a.plan = a.decider.Next(a.time())
	var answers, fences vipSet
	for _, address := range a.plan.Answer {
		answers |= 1 << a.vipAt(address.IP).index
	}
	for _, ip := range a.plan.Fence {
		if !a.node.cannotFence {
			fences |= 1 << a.vipAt(ip).index
		}
	}
	for _, change := range a.plan.Changes {
		a.logf("the agent on %s: %+v", a.node.name, change)
	}
	a.node.enforce(answers, fences)
	if len(a.plan.Services) == 0 {
		a.decider.SetServices(a.time(), nil)
	} else if len(before.Services) == 0 {
		a.sendServices()
	}
	a.watch(a.plan.Ping)
	for _, announcement := range a.plan.Announce {
		a.vipAt(announcement.IP).announce(a.node)
	}
	for _, question := range a.plan.Ask {
		a.vipAt(question.IP).ask(a, question.MAC)
	}
	if len(a.plan.Count) > 0 && !slices.Equal(before.Count, a.plan.Count) {
		a.countConnections()
	}
	if !a.plan.LookAgain.IsZero() {
		a.wakeAt(&a.stepAt, a.now+max(a.plan.LookAgain.Sub(a.time()), time.Millisecond), (*agent).step)
	}
	a.heartbeat()
}

// wakeAt sets a timer, unless it is due sooner anyway.
func (a *agent) wakeAt(timer *time.Duration, at time.Duration, do func(*agent)) {
	if *timer > a.now && *timer <= at {
		return
	}
	*timer = at
	a.later(at-a.now, func() {
		if *timer == at {
			do(a)
		}
	})
}

// countConnections has those of a former holder end within seconds.
func (a *agent) countConnections() {
	a.later(between(a.rand, time.Second, 10*time.Second), func() {
		connected := map[netip.Addr]bool{}
		for _, ip := range a.plan.Count {
			connected[ip] = false
		}
		a.decider.SetConnected(connected)
		a.step()
	})
}

func (a *agent) hasNews() bool {
	was := a.reported
	return a.encoded == nil || was.Links[0].Up != (a.node.noCarrier == 0) ||
		a.reportedPeriod != a.plan.HeartbeatPeriod || !maps.Equal(was.VIPs, a.plan.Reports)
}

// heartbeat renews the agent's Lease if that is due, or has news.
func (a *agent) heartbeat() {
	if a.writing {
		return
	}
	news, due := a.hasNews(), a.triedAt+a.plan.HeartbeatPeriod
	if a.writeFailed {
		due = a.triedAt + heartbeatRetry
	}
	if a.now < due && (!news || a.writeFailed) {
		a.wakeAt(&a.beatAt, due, (*agent).heartbeat)
		return
	}
	report, encoded, period := a.reported, a.encoded, a.plan.HeartbeatPeriod
	if news {
		report = a.report()
		encoded = map[string]string{record.ReportKey: report.Encode()}
	}
	a.writing, a.triedAt = true, a.now
	a.request(a.now+heartbeatTimeout, func(answered bool) {
		if answered {
			a.storeLease(encoded, period, news)
			a.reported, a.encoded, a.reportedPeriod = report, encoded, period
		}
		a.writing, a.writeFailed = false, !answered
		a.decider.APIAnswered(answered)
		a.step()
	})
}

func (a *agent) request(giveUp time.Duration, done func(answered bool)) {
	a.later(a.latency(), func() {
		if link := a.node.agentLink(); link != hangs || a.now >= giveUp {
			done(link == up)
			return
		}
		a.after(min(giveUp-a.now, heartbeatTimeout/3), func() { a.request(giveUp, done) })
	})
}

func (a *agent) report() record.Report {
	report := record.Report{VIPs: a.plan.Reports, Host: record.Host{Links: []record.Link{{
		Name: interfaceName, Up: a.node.noCarrier == 0, MAC: a.node.mac, Default: true,
		Addresses: []netip.Prefix{netip.PrefixFrom(a.node.ip, 24)},
	}}}}
	if a.node.cannotFence {
		report.CannotFence = "the kernel has no egress hook"
	}
	return report
}

func (a *agent) storeLease(annotations map[string]string, period time.Duration, news bool) {
	key := snapshot.Key{Namespace: agentNamespace, Name: a.node.name}
	stored := cmp.Or(a.api.leases[key], &coordinationv1.Lease{})
	if news {
		a.api.requests++
		a.logf("the agent on %s reports %+v", a.node.name, a.plan.Reports)
	}
	a.api.putLease(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: stored.UID, Annotations: annotations},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &a.node.name, RenewTime: a.node.stamp(),
			LeaseDurationSeconds: new(int32(record.MissedHeartbeats * period.Seconds())),
		},
	})
}
