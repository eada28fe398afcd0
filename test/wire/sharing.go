//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// sharing says whether each Service has a twin with the same addresses, for UDP.
type sharing int

const (
	unshared sharing = iota
	// withinNamespace twins have the same pods.
	withinNamespace
	// acrossNamespaces twins are younger, and have an endpoint on every node whatever happens to the pods.
	acrossNamespaces
)

const twinSuffix = "-twin"

var (
	sharedVariant = variant{group: "shared-ip", title: "Shared IP", sharing: withinNamespace}
	guestVariant  = variant{group: "guest-ip", title: "IP shared by two namespaces", sharing: acrossNamespaces}
)

var sharingScenarios = slices.Concat(
	sharedVariant.withAgentsOnly(createdScenario, podFailsScenario, podReturnsScenario, drainScenario),
	guestVariant.withAgentsOnly(podFailsScenario, podReturnsScenario, drainScenario),
	// Without agents nothing keeps such an address on one node, so the product must only make it no worse.
	sharedVariant.of(
		scenario{
			name: "unsteered-pod-fails", title: "Pod fails after a free election", run: unsteeredPodFails,
			takes: 30 * time.Second, ownEnding: true, localOnly: true, main: true,
			rows: []row{
				{heldOneLease, "n3 had one of the Leases"}, {heldBothLeases, "n3 had both"},
				{leftBehind, "still on n3"}, outageRow, onTwoNodesRow, {steeredLease, "the product wrote a holder"},
			},
			outcomes: []threshold{forNone(steeredLease)},
		}, scenario{
			name: "unsteered-node-dies", title: "Node dies", run: startingOnN3(unsteeredNodeDies),
			takes: 40 * time.Second, ownEnding: true, localOnly: true, main: true,
			rows:     []row{onNoNodeRow, outageRow, onTwoNodesRow},
			outcomes: []threshold{forAll(moved), neverOver(drops, 1)},
			times:    []threshold{within(onNoNode, nodeDeathGap)},
		},
	),
	thenPodFails(scenario{
		name: "twin-arrives", title: "A second Service arrives on the IP", group: sharedVariant.group,
		run: startingOnN3(twinArrives), takes: 25 * time.Second, ownSharing: true,
		agentsOnly: true, agents: undisturbed.untargeted(),
	}),
	[]scenario{
		{
			name: "twins-apart", title: "Services on one IP and two nodes opt in", group: sharedVariant.group,
			run: twinsApart, takes: 20 * time.Second, ownSharing: true, localOnly: true,
			agentsOnly: true, agents: also(neverOver(drops, 0)),
		},
		{
			name: "twins-edited-at-install", title: "Services on one IP are edited just after the install",
			group: sharedVariant.group, sharing: withinNamespace, run: editedAtInstall, takes: 25 * time.Second,
			agentsOnly: true, agents: also(),
		},
		{
			name: "twins-on-one-lease", title: "Cluster Services on one IP and one Lease", group: sharedVariant.group,
			sharing: withinNamespace, run: twinsOnOneLease, takes: 35 * time.Second, lacks: lacksLeaseNames,
			// The gate does not see a Lease of another name being made, so its first node is chance. Only agents leave that.
			createsVIPs: true, productOnly: true, endsAnywhere: true,
			rows:     []row{onTwoNodesRow, movesRow, {endedRight, "ends on n3"}},
			outcomes: []threshold{neverOver(moves, 1), neverOver(onTwoNodes, 0)},
			main:     true, agents: also(neverOver(moves, 2), forAll(endedRight)),
		},
	},
)

func lacksLeaseNames(b kubeVIPBinary) string {
	if b.versionIn("0.0.0", "1.0.1") {
		return "a kube-vip that knows " + leaseNameAnnotation
	}
	return ""
}

func twinOf(object *corev1.Service) *corev1.Service {
	twin := object.DeepCopy()
	twin.Name += twinSuffix
	twin.Spec.Ports[0].Protocol = corev1.ProtocolUDP
	return twin
}

func (t *trial) createTwin(ctx context.Context, s *service) error {
	twin := twinOf(t.objectOf(s))
	if t.sharing == withinNamespace {
		return t.create(ctx, twin)
	}
	// Its name sorts later, which makes it the younger if both are created in the same second.
	twin.Namespace = t.namespace + "-guest"
	if !slices.Contains(t.others, twin.Namespace) {
		t.others = append(t.others, twin.Namespace)
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: twin.Namespace}}
		if err := t.bed.Client.Create(ctx, namespace); err != nil {
			return err
		}
	}
	return t.createWithEndpoints(ctx, twin, nodeNames...)
}

func (t *trial) createWithEndpoints(ctx context.Context, object *corev1.Service, nodes ...string) error {
	object.Spec.Selector = nil
	return errors.Join(t.bed.SetEndpoints(ctx, object.Namespace, object.Name, nodes...), t.create(ctx, object))
}

// editedAtInstall spreads the edits over the time in which the balancer first gives the VIPs to the agents.
func editedAtInstall(ctx context.Context, t *trial) error {
	const handingOver = 3 * time.Second
	err := errors.Join(killBalancer(ctx, t), killAgents(ctx, t),
		t.bed.Client.DeleteAllOf(ctx, &coordinationv1.Lease{}, client.InNamespace(agentNamespace)),
		t.createWithKubeVIPOn(ctx, nodeNames...), t.awaitHolders(ctx, func(holders int) bool { return holders > 0 }))
	if err != nil {
		return err
	}
	t.startMeasuring()
	prefersN2 := func(service *corev1.Service) { service.Annotations[bed.PriorityAnnotation] = n2First }
	return errors.Join(
		t.reviveProduct(ctx), t.startAgents(ctx),
		t.bed.Client.Create(ctx, t.newPolicy(v1alpha1.VIPPolicySpec{Priority: "*", Spread: "all"})),
		t.staggered(ctx, handingOver, func(s *service) error {
			return errors.Join(t.setPriority(ctx, s, n2First),
				t.bed.UpdateService(ctx, t.namespace, s.name+twinSuffix, prefersN2))
		}),
		t.finishMeasuring(ctx, ending{right: n2}),
	)
}

// sampleHolder notes for each Service whether a node answers for its address now.
func (t *trial) sampleHolder(node string) (holds []float64) {
	for _, s := range t.services {
		holds = append(holds, oneIf(slices.Contains(t.recorder.holders(s.vips[0]), node)))
	}
	return holds
}

// awaitHolders waits until the number of nodes that answer for each VIP passes a test.
func (t *trial) awaitHolders(ctx context.Context, test func(holders int) bool) error {
	return bed.Until(ctx, t.settleTimeout(), func() error {
		for _, vip := range t.vips {
			if holders := t.recorder.holders(vip); !test(len(holders)) {
				return fmt.Errorf("%s is on %v", vip, holders)
			}
		}
		return nil
	})
}

func someHolder(holders int) bool { return holders > 0 }

func unsteeredPodFails(ctx context.Context, t *trial) error {
	err := errors.Join(t.createWithKubeVIPOn(ctx, nodeNames...), t.awaitHolders(ctx, someHolder))
	if err := errors.Join(err, bed.Sleep(ctx, t.opts.timings.LongestLook())); err != nil {
		return err
	}
	t.startMeasuring()
	for _, s := range t.services {
		first, firstErr := t.bed.LeaseHolder(ctx, t.namespace, s.name)
		second, secondErr := t.bed.LeaseHolder(ctx, t.namespace, s.name+twinSuffix)
		err = errors.Join(err, firstErr, secondErr)
		t.samples[heldOneLease] = append(t.samples[heldOneLease], oneIf((first == n3) != (second == n3)))
		t.samples[heldBothLeases] = append(t.samples[heldBothLeases], oneIf(first == n3 && second == n3))
	}
	if err := errors.Join(err, t.setPodsReady(ctx, n3, false), bed.Sleep(ctx, t.handoverTime())); err != nil {
		return err
	}
	t.closeWindow("")
	t.samples[leftBehind] = t.sampleHolder(n3)
	for _, s := range t.services {
		for _, name := range []string{s.name, s.name + twinSuffix} {
			// Without the product there is no record.
			record, _ := t.bed.Record(ctx, t.namespace, name)
			t.samples[steeredLease] = append(t.samples[steeredLease], oneIf(record.Move.Stamp.After(t.window.from)))
		}
	}
	return nil
}

func unsteeredNodeDies(ctx context.Context, t *trial) error {
	t.startMeasuring()
	err := errors.Join(t.kill(n3), bed.Sleep(ctx, slack), t.awaitHolders(ctx, someHolder), bed.Sleep(ctx, 2*restTime))
	t.closeWindow("")
	return err
}

// twinArrives has the twins come while every kube-vip competes, so that their Leases may go anywhere.
func twinArrives(ctx context.Context, t *trial) error {
	t.startMeasuring()
	t.sharing = withinNamespace
	if err := t.staggered(ctx, 0, func(s *service) error { return t.createTwin(ctx, s) }); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n3, watch: 2 * t.opts.timings.LongestLook()})
}

// twinsApart gives the Services a priority only once kube-vip has their address on n3 and on n1.
func twinsApart(ctx context.Context, t *trial) error {
	t.editService = func(object *corev1.Service) { delete(object.Annotations, bed.PriorityAnnotation) }
	err := errors.Join(t.startKubeVIPsInTurn(ctx), t.staggered(ctx, 0, func(s *service) error {
		return t.createWithEndpoints(ctx, twinOf(t.objectOf(s)), n1)
	}))
	if err := errors.Join(err, t.awaitHolders(ctx, severalHolders)); err != nil {
		return err
	}
	t.startMeasuring()
	err = t.staggered(ctx, 0, func(s *service) error {
		return errors.Join(t.bed.SetEndpoints(ctx, t.namespace, s.name+twinSuffix, nodeNames...),
			t.setPriority(ctx, s, priority))
	})
	return errors.Join(err, t.finishMeasuring(ctx, ending{right: n3}))
}

// twinsOnOneLease watches until a handover that began before the second Service was there would have ended.
func twinsOnOneLease(ctx context.Context, t *trial) error {
	t.editService = func(object *corev1.Service) {
		object.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
		object.Annotations[leaseNameAnnotation] = "lease-of-" + object.Spec.Selector["app"]
	}
	if err := t.createWithKubeVIPOn(ctx, nodeNames...); err != nil {
		return err
	}
	end := ending{unsteered: nodeNames, watch: t.handoverTime()}
	if t.hasAgents() {
		end.right = n3
	}
	return t.finishMeasuring(ctx, end)
}
