//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A faultKind is something that a soak's schedule can hold.
type faultKind struct {
	name string
	// It lasts between least and most.
	least, most time.Duration
	onOneNode   bool
	// ofProduct means that kube-vip alone has nothing to strike. restarts means that a process of the product ends.
	ofProduct, restarts bool
	// takes lists what it has to itself, and the others what must work for the suite to cause it or undo it.
	takes, needsAtStart, needsAtEnd, needsThroughout []part
	// play causes the fault, calls hold, which returns when its time is up, and undoes it.
	play func(s *soak, ctx context.Context, f fault, hold func() error) error
}

const priorityEditedFault, switchDownFault = "priority-edited", "switch-down"

var (
	theAPI = []part{apiPart}
	// wayToAPI is what a kubelet or an agent needs to report.
	wayToAPI = []part{apiPart, linkPart, uplinkPart}
)

var faultKinds = slices.Concat(infrastructureFaultKinds, softwareFaultKinds)

// infrastructureFaultKinds strike nodes and networks, so keepalived and MetalLB can be put through them too.
var infrastructureFaultKinds = []faultKind{
	{
		name: "node-dies", least: 10 * time.Second, most: 45 * time.Second, onOneNode: true, restarts: true,
		takes: nodeParts, needsAtEnd: theAPI, play: (*soak).nodeDies,
	},
	{
		name: "node-pauses", least: 200 * time.Millisecond, most: 3 * time.Second, onOneNode: true,
		takes: []part{linkPart}, play: (*soak).nodePauses,
	},
	{
		name: "partition", least: 5 * time.Second, most: 30 * time.Second, onOneNode: true,
		takes: []part{linkPart, uplinkPart}, needsAtEnd: theAPI, play: (*soak).partition,
	},
	{
		name: "cut-off", least: 10 * time.Second, most: 40 * time.Second, onOneNode: true,
		takes: []part{uplinkPart}, needsAtEnd: []part{apiPart, linkPart}, play: (*soak).cutOff,
	},
	{
		name: "carrier-lost", least: 5 * time.Second, most: 30 * time.Second, onOneNode: true,
		takes: []part{linkPart, managementPart}, play: (*soak).carrierLost,
	},
	{
		name: "pings-filtered", least: 5 * time.Second, most: 30 * time.Second, onOneNode: true, takes: []part{pingPart},
		play: func(s *soak, _ context.Context, f fault, hold func() error) error {
			return s.nodes[f.node].whileDroppingPings(hold)
		},
	},
	{
		name: switchDownFault, least: 2 * time.Second, most: 10 * time.Second, takes: []part{linkPart},
		play: func(s *soak, _ context.Context, _ fault, hold func() error) error { return s.whileSwitchDown(hold) },
	},
	{
		name: "packet-loss", least: 5 * time.Second, most: 15 * time.Second, takes: []part{segmentPart},
		play: (*soak).packetLoss,
	},
}

// softwareFaultKinds strike pods, the API server, kube-vip and the product, or are an operator's changes.
var softwareFaultKinds = []faultKind{
	podFault("pods-fail", (*soak).podsFail),
	podFault("pods-roll-away", (*soak).podsRollAway),
	podFault("drain", (*soak).drain),
	podFault("pods-roll-in-place", (*soak).podsRollInPlace),
	{
		name: "pods-flap", least: 8 * time.Second, most: 20 * time.Second, onOneNode: true,
		takes: []part{podsPart}, needsThroughout: wayToAPI, play: (*soak).podsFlap,
	},
	{
		name: "evacuation", least: 10 * time.Second, most: 40 * time.Second, onOneNode: true,
		takes: []part{podsPart}, needsAtStart: theAPI, needsAtEnd: theAPI, play: (*soak).evacuation,
	},
	{name: priorityEditedFault, needsAtStart: []part{apiPart, webhookPart}, play: (*soak).priorityEdited},
	{
		name: "api-stalls", least: 3 * time.Second, most: longAPIOutage, takes: theAPI,
		play: func(s *soak, _ context.Context, _ fault, hold func() error) error {
			return whileFrozen(s.bed.APIServer, hold)
		},
	},
	{
		name: "api-refuses", least: 3 * time.Second, most: longAPIOutage, takes: theAPI,
		play: func(s *soak, ctx context.Context, _ fault, hold func() error) error {
			return s.whileAPIRefuses(ctx, hold)
		},
	},
	{
		name: "kube-vip-killed", least: time.Second, most: 30 * time.Second, onOneNode: true,
		takes: []part{kubeVIPPart}, needsAtEnd: wayToAPI, play: (*soak).kubeVIPKilled,
	},
	{
		name: "agent-killed", least: time.Second, most: 30 * time.Second, onOneNode: true, ofProduct: true, restarts: true,
		takes: []part{agentPart}, needsAtEnd: wayToAPI, play: (*soak).agentsKilled,
	},
	{
		name: "all-agents-killed", least: time.Second, most: 20 * time.Second, ofProduct: true, restarts: true,
		takes: []part{agentPart}, needsAtEnd: wayToAPI, play: (*soak).agentsKilled,
	},
	{
		name: "agent-upgraded", onOneNode: true, ofProduct: true, restarts: true,
		takes: []part{agentPart}, needsAtStart: wayToAPI, play: (*soak).agentUpgraded,
	},
	{
		name: "agent-freezes", least: time.Second, most: 20 * time.Second, onOneNode: true, ofProduct: true,
		takes: []part{agentPart}, play: (*soak).agentFreezes,
	},
	{
		name: "agent-cut-off", least: 10 * time.Second, most: 40 * time.Second, onOneNode: true, ofProduct: true,
		takes: []part{agentPart},
		play: func(s *soak, _ context.Context, f fault, hold func() error) error {
			return s.nodes[f.node].whileAgentCutOff(hold)
		},
	},
	{
		name: "balancer-killed", least: time.Second, most: 25 * time.Second, ofProduct: true, restarts: true,
		takes: []part{balancerPart}, needsAtEnd: theAPI,
		play: func(s *soak, ctx context.Context, _ fault, hold func() error) error {
			return s.whileKilled(ctx, balancerPart, hold)
		},
	},
	{
		name: "balancer-freezes", least: time.Second, most: 25 * time.Second, ofProduct: true, takes: []part{balancerPart},
		play: func(s *soak, _ context.Context, _ fault, hold func() error) error {
			return whileFrozen(s.productProcess(balancerPart).Process, hold)
		},
	},
	{
		name: "writes-refused", least: 5 * time.Second, most: 25 * time.Second, ofProduct: true,
		takes: []part{balancerPart}, needsAtStart: theAPI, needsAtEnd: theAPI,
		play: func(s *soak, ctx context.Context, _ fault, hold func() error) error {
			return s.whileWritesRefused(ctx, hold)
		},
	},
	{
		name: "api-connection-dies", least: 5 * time.Second, most: 20 * time.Second, ofProduct: true,
		takes: []part{balancerPart}, needsAtStart: theAPI,
		play: func(s *soak, _ context.Context, _ fault, hold func() error) error {
			return s.whileBalancerUnanswered(hold)
		},
	},
	{
		name: "webhook-killed", least: time.Second, most: 25 * time.Second, ofProduct: true, restarts: true,
		takes: []part{webhookPart}, needsAtEnd: theAPI,
		play: func(s *soak, ctx context.Context, _ fault, hold func() error) error {
			return s.whileKilled(ctx, webhookPart, hold)
		},
	},
}

func (s *soak) nodeDies(ctx context.Context, f fault, hold func() error) error {
	n := s.nodes[f.node]
	return s.whileAgentAbsent(f.node, func() error {
		err := errors.Join(n.die(), hold(), n.plugIn(), s.reviveKubelet(ctx, n))
		if s.isPeer() {
			return errors.Join(err, s.startPeerOn(n))
		}
		return errors.Join(err, s.restartKubeVIP(ctx, n), s.restartAgent(ctx, n))
	})
}

func (s *soak) nodePauses(_ context.Context, f fault, hold func() error) error {
	return errors.Join(s.nodes[f.node].unplug(), hold(), s.nodes[f.node].plugIn())
}

func (s *soak) partition(ctx context.Context, f fault, hold func() error) error {
	s.nodes[f.node].kubelet.CutOff()
	return errors.Join(s.nodePauses(ctx, f, hold), s.reviveKubelet(ctx, s.nodes[f.node]))
}

func (s *soak) cutOff(ctx context.Context, f fault, hold func() error) error {
	n := s.nodes[f.node]
	return errors.Join(n.cutOff(s.apiPort), hold(), n.reconnect(), s.reviveKubelet(ctx, n))
}

func (s *soak) carrierLost(_ context.Context, f fault, hold func() error) error {
	n := s.nodes[f.node]
	link, err := n.addManagementLink()
	if err != nil {
		return err
	}
	return errors.Join(n.loseCarrier(), hold(), n.plugIn(), netlink.LinkDel(link))
}

// packetLoss spares the answers to the client and the prober, whose loss no implementation could prevent.
func (s *soak) packetLoss(_ context.Context, _ fault, hold func() error) error {
	return whileLosingPackets(hold,
		fmt.Sprint("udp sport ", askPort), fmt.Sprint("ether daddr ", s.prober.link.HardwareAddr))
}

func (s *soak) evacuation(ctx context.Context, f fault, hold func() error) error {
	return errors.Join(s.updateNode(ctx, f.node, markEvacuating), hold(),
		s.updateNode(ctx, f.node, func(node *corev1.Node) { delete(node.Annotations, evacuateAnnotation) }))
}

// priorityEdited is never undone, so in time the Services prefer different nodes.
func (s *soak) priorityEdited(ctx context.Context, f fault, _ func() error) error {
	return s.eachService(ctx, f.services, func(service *service) error {
		return s.setPriority(ctx, service, f.priority())
	})
}

func (s *soak) kubeVIPKilled(ctx context.Context, f fault, hold func() error) error {
	s.nodes[f.node].killKubeVIP()
	return errors.Join(hold(), s.restartKubeVIP(ctx, s.nodes[f.node]))
}

func (s *soak) agentsKilled(ctx context.Context, f fault, hold func() error) error {
	names := slices.DeleteFunc(slices.Clone(nodeNames), func(name string) bool { return f.node != "" && name != f.node })
	outcomes := make(chan error)
	for _, name := range names {
		go func() {
			outcomes <- s.whileAgentAbsent(name, func() error {
				s.nodes[name].killAgent()
				return errors.Join(hold(), s.restartAgent(ctx, s.nodes[name]))
			})
		}()
	}
	var errs []error
	for range names {
		errs = append(errs, <-outcomes)
	}
	return errors.Join(errs...)
}

func (s *soak) agentUpgraded(ctx context.Context, f fault, _ func() error) error {
	defer s.followAgent(s.nodes[f.node])
	return s.replaceAgent(ctx, s.nodes[f.node])
}

func (s *soak) agentFreezes(_ context.Context, f fault, hold func() error) error {
	return s.whileAgentAbsent(f.node, func() error { return whileFrozen(s.nodes[f.node].agent.Process, hold) })
}

func (s *soak) whileKilled(ctx context.Context, program part, hold func() error) error {
	p := s.productProcess(program)
	p.Kill()
	defer s.followProduct(program)
	return errors.Join(hold(), p.Restart(ctx))
}

func whileFrozen(p *bed.Process, do func() error) error {
	p.Signal(syscall.SIGSTOP)
	defer p.Signal(syscall.SIGCONT)
	return do()
}

func (s *soak) restartAgent(ctx context.Context, n *node) (err error) {
	if s.hasAgents() {
		n.agent, err = s.startAgent(ctx, n, agentHealthPort)
		s.followAgent(n)
	}
	return err
}

func (s *soak) restartKubeVIP(ctx context.Context, n *node) error {
	return persist(ctx, func() error {
		n.killKubeVIP()
		return n.startKubeVIP(ctx)
	})
}

func (s *soak) reviveKubelet(ctx context.Context, n *node) error {
	return persist(ctx, func() error { return n.kubelet.Revive(ctx) })
}

func (s *soak) updateNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	return persist(ctx, func() error { return s.nodes[name].kubelet.Update(ctx, edit) })
}

// persist gets a write through if a busy machine has pushed it into an outage of the API server.
func persist(ctx context.Context, write func() error) error {
	return bed.Until(ctx, 2*longAPIOutage, write)
}
