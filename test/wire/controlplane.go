//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	controlPlaneGroup = "control-plane"
	quorumOutage      = time.Minute
	// podGracePeriod is how long a kubelet lets an API server take to stop.
	podGracePeriod = 30 * time.Second
)

// controlPlaneScenarios each end with a move, since a product that had not recovered would pass the first part too.
var controlPlaneScenarios = inControlPlaneGroup(
	scenario{
		name: "member-dies", title: "Control-plane node dies", run: memberDies, takes: 90 * time.Second,
		agents: &limits{outcomes: takeover.outcomes, times: takeover.times}, peersRun: "node-dies",
	},
	scenario{
		name: "member-dies-then-move", title: "Control-plane node dies, then n2 is evacuated",
		continues: "member-dies", run: evacuatesTo(n2, n1), agents: plannedMove,
	},
	scenario{
		name: "quorum-lost", title: "etcd has no quorum for a minute", run: quorumLost, takes: 3 * time.Minute,
		agents: undisturbed,
	},
	thenN3IsEvacuated("quorum-lost", "Quorum lost"),
	scenario{
		name: "api-servers-restart", title: "The API servers restart in turn", run: apiServersRestart,
		takes: 3 * time.Minute, agents: undisturbed,
	},
	thenN3IsEvacuated("api-servers-restart", "The API servers restart"),
	scenario{
		name: "etcd-restored", title: "etcd is restored", run: etcdRestored, takes: 2 * time.Minute,
		rows:   []row{{resets, "TCP connections reset"}},
		agents: &limits{outcomes: oneMove, times: []threshold{neverOver(lostPackets, 0)}},
	},
	thenN3IsEvacuated("etcd-restored", "etcd is restored"),
	scenario{
		name: "etcd-restored-then-node-dies", title: "etcd is restored, then n2 dies",
		continues: "etcd-restored-then-move", run: secondNodeDies,
		agents: &limits{outcomes: oneMove, times: []threshold{neverOver(longestGap, 1), forNone(secondOutage)}},
	},
)

func inControlPlaneGroup(list ...scenario) []scenario {
	for i := range list {
		s, run := &list[i], list[i].run
		s.group, s.layout, s.lacks = controlPlaneGroup, stacked|productOnNodes, lacksRealKubeVIP
		s.agentsOnly, s.byNameOnly, s.agents = true, true, s.agents.untargeted()
		s.run = func(ctx context.Context, t *trial) error {
			if s.continues == "" {
				if err := t.startWithAllOnN3(ctx); err != nil {
					return err
				}
			}
			defer t.tellOfControlPlaneVIP()
			return run(ctx, t)
		}
	}
	return list
}

func thenN3IsEvacuated(name, title string) scenario {
	return scenario{
		name: name + "-then-move", title: title + ", then n3 is evacuated", continues: name,
		run: evacuatesTo(n3, n2), agents: plannedMove,
	}
}

func memberDies(ctx context.Context, t *trial) error {
	return t.losesMember(ctx, n3, n2)
}

// secondNodeDies follows an evacuation of n3.
func secondNodeDies(ctx context.Context, t *trial) error {
	return t.losesMember(ctx, n2, n1)
}

func (t *trial) losesMember(ctx context.Context, node, next string) error {
	t.startMeasuring()
	if err := t.kill(node); err != nil {
		return err
	}
	return t.finishRecovering(ctx, next)
}

// finishRecovering watches for as long after the control plane's return as the product may take to go wrong.
func (t *trial) finishRecovering(ctx context.Context, right string) error {
	// The prober must have seen the fault first.
	if err := errors.Join(bed.Sleep(ctx, slack), t.awaitControlPlaneVIP(ctx)); err != nil {
		return err
	}
	t.tell("  %+7.1f s  an API server is ready behind the control-plane VIP\n", t.elapsed().Seconds())
	return t.finishMeasuring(ctx, ending{right: right, watch: t.elapsed() + t.stillReady()})
}

// quorumLost leaves every API server running.
func quorumLost(ctx context.Context, t *trial) error {
	lost := []*bed.Process{t.nodes[n1].member.Etcd, t.nodes[n2].member.Etcd}
	t.startMeasuring()
	for _, etcd := range lost {
		etcd.Kill()
	}
	errs := []error{t.sleepUntil(ctx, quorumOutage/2)}
	if t.checkAPIReadyAt(ctx, t.nodes[n3].address) == nil {
		errs = append(errs, errors.New("the API server on n3 is ready without a quorum"))
	}
	errs = append(errs, t.sleepUntil(ctx, quorumOutage))
	for _, etcd := range lost {
		errs = append(errs, etcd.Start())
	}
	if err := errors.Join(append(errs, t.awaitAllMembers(ctx))...); err != nil {
		return err
	}
	return t.finishRecovering(ctx, n3)
}

// apiServersRestart begins with the one behind the control-plane VIP, and stops each as a kubelet would.
func apiServersRestart(ctx context.Context, t *trial) error {
	t.startMeasuring()
	for _, name := range []string{n3, n2, n1} {
		server, began := t.nodes[name].member.APIServer, t.elapsed()
		server.Signal(syscall.SIGTERM)
		grace, cancel := context.WithTimeout(ctx, podGracePeriod)
		_ = server.Wait(grace)
		cancel()
		server.Kill()
		if err := errors.Join(server.Start(), t.awaitMember(ctx, t.nodes[name])); err != nil {
			return fmt.Errorf("restart the API server on %s: %w", name, err)
		}
		t.tell("  %+7.1f s  the API server on %s restarts, until %+.1f s\n", began.Seconds(), name, t.elapsed().Seconds())
	}
	return t.finishRecovering(ctx, n3)
}
