//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// editScenarios change a Service in a way that kube-vip does not follow by itself.
var editScenarios = slices.Concat(
	[]scenario{
		{
			name: "turns-local-without-pod", title: "Policy turns Local with no pod on n3", group: "edits",
			run: turnsLocal(false), takes: 35 * time.Second, localOnly: true,
			rows:     []row{outageRow, onNoNodeRow},
			outcomes: []threshold{neverOver(drops, 1)},
			main:     true, agents: also(oneMove...),
		},
		{
			name: "turns-cluster-ip", title: "Type turns ClusterIP", group: "edits",
			run: startingOnN3(turnsClusterIP), takes: 25 * time.Second, productOnly: true, ownEnding: true,
			rows:     []row{{leftBehind, "still on n3"}, {explained, "doctor names the address"}},
			outcomes: []threshold{forAll(explained)},
			main:     true, agents: also(forNone(leftBehind), forNone(moved)),
		},
	},
	thenPodFails(scenario{
		name: "turns-local", title: "Policy turns Local", group: "edits",
		run: turnsLocal(true), takes: 35 * time.Second, localOnly: true,
		rows:     []row{movedRow, outageRow, onNoNodeRow},
		outcomes: []threshold{forNone(moved)},
		main:     true, agents: also(unmoved...),
	}),
)

func (t *trial) updateServices(ctx context.Context, edit func(*corev1.Service)) error {
	return t.staggered(ctx, 0, func(s *service) error { return t.bed.UpdateService(ctx, t.namespace, s.name, edit) })
}

func withPolicy(policy corev1.ServiceExternalTrafficPolicy) func(*corev1.Service) {
	return func(object *corev1.Service) { object.Spec.ExternalTrafficPolicy = policy }
}

func turnsLocal(podOnN3 bool) script {
	return func(ctx context.Context, t *trial) error {
		t.editService = withPolicy(corev1.ServiceExternalTrafficPolicyCluster)
		right := n3
		if !podOnN3 {
			right = n2
			err := t.staggered(ctx, 0, func(s *service) error { return t.bed.DeletePod(ctx, t.namespace, s.podOn(n3)) })
			if err != nil {
				return err
			}
		}
		if err := t.startOnPreferredNode(ctx); err != nil {
			return err
		}
		t.startMeasuring()
		if err := t.updateServices(ctx, withPolicy(corev1.ServiceExternalTrafficPolicyLocal)); err != nil {
			return err
		}
		for _, s := range t.services {
			t.setServing(s, n3, podOnN3)
		}
		return t.finishMeasuring(ctx, ending{right: right, unsteered: nodeNames, watch: 2 * t.opts.timings.LongestLook()})
	}
}

// turnsClusterIP watches for longer than a fence lasts that nobody renews.
func turnsClusterIP(ctx context.Context, t *trial) error {
	t.startMeasuring()
	err := t.updateServices(ctx, func(object *corev1.Service) { object.Spec.Type = corev1.ServiceTypeClusterIP })
	if err := errors.Join(err, bed.Sleep(ctx, 2*alarmTime)); err != nil {
		return err
	}
	t.closeWindow("")
	t.samples[leftBehind] = t.sampleHolder(n3)
	if !t.hasAgents() {
		t.samples[explained] = t.sampleCommand(ctx, func(s *service) string { return s.vips[0].String() },
			func(*service) []string { return []string{"doctor"} })
	}
	return nil
}
