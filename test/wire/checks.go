//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// This file reads what the agents' checks have found, and what they cost.

var appConnectionsRow = row{appConnections, "connections of a check that a pod saw"}

func (t *trial) readChecks(ctx context.Context) (map[string]record.Checks, error) {
	var leases coordinationv1.LeaseList
	err := t.bed.Client.List(ctx, &leases, client.InNamespace(agentNamespace))
	checks := map[string]record.Checks{}
	for _, lease := range leases.Items {
		checks[lease.Name] = record.ReadReport(&lease).Checks
	}
	return checks, err
}

// awaitChecks returns once every agent finds the other nodes and its network well. A check counts only from then on.
// The random part varies the phase at which the fault meets the agents' timers.
func (t *trial) awaitChecks(ctx context.Context) error {
	if !t.hasAgents() {
		return nil
	}
	err := bed.Until(ctx, t.settleTimeout(), func() error {
		checks, err := t.readChecks(ctx)
		for _, n := range t.nodes {
			own := checks[n.kubelet.Name]
			networkFails := func(check record.NetworkCheck) bool { return check.Result != record.Passes }
			nodeFails := func(check record.NodeCheck) bool { return check.Result != record.Passes }
			if len(own.Nodes) < len(t.nodes)-1 || slices.ContainsFunc(own.Nodes, nodeFails) ||
				slices.ContainsFunc(own.Networks, networkFails) {
				err = errors.Join(err, fmt.Errorf("the agent on %s reports %+v and %+v", n.name, own.Networks, own.Nodes))
			}
		}
		return err
	})
	return errors.Join(err, bed.Sleep(ctx, rand.N(record.HeartbeatPeriod)))
}

// checksAtRest sends the client and the prober away, and measures for longer than a sweep of all VIPs takes.
func checksAtRest(ctx context.Context, t *trial) error {
	const length = time.Minute
	t.stopAsking()
	t.startMeasuring()
	before := map[string]bed.Usage{}
	var err error
	for name, n := range t.nodes {
		usage, usageErr := n.agent.Usage()
		before[name], err = usage, errors.Join(err, usageErr)
	}
	err = errors.Join(err, t.sleepUntil(ctx, length))
	for name, n := range t.nodes {
		usage, usageErr := n.agent.Usage()
		millicores := 1000 * (usage.CPU - before[name].CPU).Seconds() / t.elapsed().Seconds()
		t.samples[agentMiB] = append(t.samples[agentMiB], usage.PeakMiB)
		t.samples[agentMillicores] = append(t.samples[agentMillicores], millicores)
		err = errors.Join(err, usageErr)
	}
	checks, checksErr := t.readChecks(ctx)
	for _, s := range t.services {
		outcome := checks[t.standby].OutcomeOf(v1alpha1.AssignmentName(s.vips[0]), n3)
		t.samples[foundServed] = append(t.samples[foundServed], oneIf(outcome == record.Accepted))
	}
	t.sampleAppConnections()
	return errors.Join(err, checksErr)
}

func (t *trial) sampleAppConnections() {
	t.samples[appConnections] = []float64{float64(t.recorder.strangersAccepted.Load())}
}
