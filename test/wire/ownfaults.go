//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	ownFaultsGroup = "own-faults"
	// agentAbsence is the longest that an agent may be away without any cost, the start of its successor included.
	agentAbsence, agentStart = 10 * time.Second, 500 * time.Millisecond
	// slowRequest is more than the balancer's election allows for.
	slowRequest = 1200 * time.Millisecond
)

// ownFaultScenarios strike the product's own parts. They begin just after a move to n2, so every client has a
// connection that n2 passes on to n3. Each returns new scenarios, since a variant edits them.
func ownFaultScenarios() []scenario {
	return slices.Concat(
		afterAMove(
			ownFault("agents-restart", "Each agent is killed, and back in 10 s", 45*time.Second, agentsRestart),
			ownFault("agent-stops", "The agent on n2 is stopped, and back in 10 s", 20*time.Second, agentStops),
		),
		afterAMove(
			ownFault("assignments-deleted", "The assignments are deleted", 25*time.Second, assignmentsDeleted),
			ownFault("api-slow", "The API server is slow", 25*time.Second, apiIsSlow),
			ownFault("no-balancer", "No balancer for 20 s", 25*time.Second, noBalancerFor(20*time.Second)),
		),
		inOneTrial(scenario{
			name: "pod-fails-without-balancer", title: "Pod fails without a balancer", group: ownFaultsGroup,
			run: podFailsWithoutBalancer, takes: 15 * time.Second, agentsOnly: true,
			rows: []row{outageRow}, agents: &limits{outcomes: oneMove, times: []threshold{neverOver(outage, 1)}},
		}),
		inOneTrial(scenario{
			name: "slow-reboot", title: "n3 is Ready again long before its agent runs", group: ownFaultsGroup,
			run: slowReboot, takes: 70 * time.Second, agentsOnly: true,
			agents: &limits{outcomes: plannedMove.outcomes, times: []threshold{neverOver(lostPackets, 0)}},
		}),
		inOneTrial(agentStaysDead("holders-agent-stays-dead", n3)),
		inOneTrial(agentStaysDead("other-agent-stays-dead", n1)),
	)
}

var longWithoutBalancerScenario = func() scenario {
	s := afterAMove(ownFault("no-balancer-10-minutes", "No balancer for 10 minutes", 11*time.Minute,
		noBalancerFor(10*time.Minute)))[0]
	s.group, s.byNameOnly = "", true
	return s
}()

func ownFault(name, title string, takes time.Duration, fault script) scenario {
	return scenario{
		name: name, title: title, group: ownFaultsGroup, takes: takes, agentsOnly: true, agents: undisturbed,
		run: func(ctx context.Context, t *trial) error {
			t.startMeasuring()
			if err := fault(ctx, t); err != nil {
				return err
			}
			return t.finishMeasuring(ctx, ending{right: n2})
		},
	}
}

func afterAMove(list ...scenario) []scenario {
	first := list[0].run
	list[0].run = func(ctx context.Context, t *trial) error {
		err := errors.Join(t.setPriorities(ctx, n2First), t.awaitServedBy(ctx, n2), bed.Sleep(ctx, armingTime))
		if err != nil {
			return err
		}
		return first(ctx, t)
	}
	return inOneTrial(list...)
}

func (t *trial) restartAgentsLate(ctx context.Context) error {
	return errors.Join(bed.Sleep(ctx, agentAbsence-agentStart), t.startAgents(ctx))
}

// agentsRestart takes the holder first, then the node that keeps the connections, and last a stock kube-vip's leader.
func agentsRestart(ctx context.Context, t *trial) error {
	for _, name := range []string{n2, n3, n1} {
		t.nodes[name].killAgent()
		if err := t.restartAgentsLate(ctx); err != nil {
			return err
		}
	}
	return nil
}

func agentStops(ctx context.Context, t *trial) error {
	err := t.nodes[n2].agent.Stop()
	t.nodes[n2].agent = nil
	return errors.Join(err, t.restartAgentsLate(ctx))
}

// assignmentsDeleted watches until the agents would have let go of those that were not put back.
func assignmentsDeleted(ctx context.Context, t *trial) error {
	return errors.Join(t.bed.Client.DeleteAllOf(ctx, &v1alpha1.VIPAssignment{}), bed.Sleep(ctx, settleLimit+slack))
}

// apiIsSlow lets the API server run only for moments.
func apiIsSlow(ctx context.Context, t *trial) (err error) {
	const moment = 100 * time.Millisecond
	for err == nil && t.elapsed() < settleLimit+alarmTime {
		t.bed.APIServer.Signal(syscall.SIGSTOP)
		err = bed.Sleep(ctx, slowRequest)
		t.bed.APIServer.Signal(syscall.SIGCONT)
		err = errors.Join(err, bed.Sleep(ctx, moment))
	}
	return err
}

func noBalancerFor(absence time.Duration) script {
	return func(ctx context.Context, t *trial) error {
		return errors.Join(killBalancer(ctx, t), bed.Sleep(ctx, absence), t.reviveProduct(ctx), bed.Sleep(ctx, alarmTime))
	}
}

func podFailsWithoutBalancer(ctx context.Context, t *trial) error {
	if err := errors.Join(killBalancer(ctx, t), bed.Sleep(ctx, alarmTime)); err != nil {
		return err
	}
	return podFails(ctx, t)
}

// slowReboot measures from when the kubelet is back. The VIPs may return only once the agent is back too.
func slowReboot(ctx context.Context, t *trial) error {
	n := t.nodes[n3]
	if err := errors.Join(t.kill(n3), t.awaitServedBy(ctx, n2), bed.Sleep(ctx, goneLimit)); err != nil {
		return err
	}
	t.startMeasuring()
	staysOnN2 := func() error { return t.checkServedBy([]string{n2}) }
	return errors.Join(
		n.plugIn(), n.kubelet.Revive(ctx), bed.Throughout(ctx, 2*t.failbackTime(), staysOnN2),
		t.startAgents(ctx), n.startKubeVIP(ctx), t.finishMeasuring(ctx, ending{right: n3}),
	)
}

func agentStaysDead(name, node string) scenario {
	return scenario{
		name: name, title: "The agent on " + node + " stays dead", group: ownFaultsGroup, takes: 45 * time.Second,
		agentsOnly: true, endsAnywhere: true, rows: []row{outageRow, onNoNodeRow},
		agents: &limits{outcomes: []threshold{neverOver(clientSwitches, 1)}, times: []threshold{neverOver(lostPackets, 0)}},
		run: func(ctx context.Context, t *trial) error {
			t.startMeasuring()
			t.nodes[node].killAgent()
			return t.finishMeasuring(ctx, ending{unsteered: nodeNames, watch: goneLimit + t.failbackTime() + alarmTime})
		},
	}
}
