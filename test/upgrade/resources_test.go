package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// The Services, each named after what keeps it off the node a. It would move there if that were misread.
const (
	movedByHand = "moved-by-hand"
	byPolicy    = "by-policy"
	byHardRule  = "by-hard-rule"
)

// policies use every field that 0.2.0 has.
const policies = `
apiVersion: kube-vip-balancer.io/v1alpha1
kind: VIPPolicy
metadata: {name: prefer-b}
spec:
  weight: 10
  priority: b, a
  failback: 1s
  spread: edge
  match:
    addresses: [192.0.2.2, 198.51.100.0/24, 203.0.113.1-203.0.113.9, "2001:db8::/64"]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
    serviceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}
---
apiVersion: kube-vip-balancer.io/v1alpha1
kind: VIPPolicy
metadata: {name: prefer-a}
spec:
  priority: a, b
  match: {addresses: [192.0.2.2, 192.0.2.3]}
---
apiVersion: kube-vip-balancer.io/v1alpha1
kind: VIPPolicy
metadata: {name: not-on-a}
spec:
  match: {addresses: [192.0.2.3]}
  allowedNodes: {matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [a]}]}
`

func TestARollingUpgradeKeepsAssignmentsAndPoliciesAndMovesNoVIP(t *testing.T) {
	t.Parallel()
	previous := bedtest.ReleaseOf(t, "0.2.0")
	s := newSite(t)
	s.addNode(a, timings)
	s.addNode(b, timings)
	s.run(previous)
	for _, node := range s.nodes {
		_, err := node.StartAgent(s.Context(), &s.segment, bed.AgentSpec{})
		s.Must(err)
	}
	s.moveByHandAfterAFailover(previous)
	s.placeByPolicies()
	stored, changes := s.lastingFields(), s.changes()
	undisturbed := func() error {
		return errors.Join(bedtest.Differs(changes, s.changes()), bedtest.Differs(stored, s.lastingFields()))
	}

	s.run(thisBuild)
	for service := range s.vips {
		s.MetricBecomes(s.balancer, 1, "vip_on_preferred_node", "service", service)
		s.MetricBecomes(s.balancer, 1, "vip_announced_by_agent", "service", service)
	}
	s.MetricBecomes(s.balancer, 2, "agent_up")
	// Agents that did not hear the new balancer would act by themselves within this time.
	s.Throughout(record.BalancerGrace+time.Second, undisturbed)
	s.readsWhole("VIPAssignment", &v1alpha1.VIPAssignmentList{})
	s.readsWhole("VIPPolicy", &v1alpha1.VIPPolicyList{})

	t.Log("this build adds to the history, and still returns to the node of the manual move")
	before := s.assignment(movedByHand)
	s.failOverAndBack(movedByHand, b, a)
	after := s.assignment(movedByHand)
	s.Must(bedtest.Differs(before.Spec.ManualMove, after.Spec.ManualMove))
	s.Must(bedtest.Differs(before.Status.Moves, after.Status.Moves[2:]))

	t.Log("0.2.0 takes it all back")
	stored, changes = s.lastingFields(), s.changes()
	s.run(previous)
	s.MetricBecomes(s.balancer, float64(len(s.vips)), "vip_on_preferred_node")
	s.Must(undisturbed())
}

func (s *site) failOverAndBack(service, holder, other string) {
	s.Helper()
	s.setEndpoints(service, other)
	s.agentAnnounces(service, other)
	s.setEndpoints(service, holder, other)
	s.agentAnnounces(service, holder)
}

func (s *site) moveByHandAfterAFailover(release bedtest.Release) {
	s.addService(movedByHand, "immediate", a, b)
	s.agentAnnounces(movedByHand, a)
	s.failOverAndBack(movedByHand, a, b)
	ctx, cancel := context.WithTimeout(s.Context(), bedtest.Patience)
	defer cancel()
	move := exec.CommandContext(ctx, release.Binary, "move", movedByHand, b, "--for=1h", "--reason=a new switch",
		"--namespace="+namespace, "--kubeconfig="+s.Kubeconfig)
	if output, err := move.CombinedOutput(); err != nil {
		s.Fatalf("%s: %v\n%s", move, err, output)
	}
	s.agentAnnounces(movedByHand, b)
	s.Must(bedtest.Equal("the moves on record", len(s.assignment(movedByHand).Status.Moves) >= 3, true))
}

func (s *site) placeByPolicies() {
	objects, err := bed.DecodeManifest(policies)
	s.Must(err)
	for _, policy := range objects {
		s.Must(s.Client.Create(s.Context(), policy, client.FieldValidation(metav1.FieldValidationStrict)))
	}
	for _, service := range []string{byPolicy, byHardRule} {
		s.vips[service] = fmt.Sprint("192.0.2.", len(s.vips)+1)
		s.setEndpoints(service, a, b)
		_, err := s.AddService(s.Context(), bed.ServiceSpec{Namespace: namespace, Name: service, VIP: s.vips[service]})
		s.Must(err)
		s.agentAnnounces(service, b)
	}
}

func (s *site) assignment(service string) *v1alpha1.VIPAssignment {
	s.Helper()
	assignment, err := s.Assignment(s.Context(), s.vips[service])
	s.Must(err)
	return assignment
}

// changes counts, for each Service, how often its VIP has come to a node or left one.
func (s *site) changes() map[string]int {
	counts := map[string]int{}
	for service, vip := range s.vips {
		counts[service] = len(s.segment.History(vip))
	}
	return counts
}

// stored lists objects as the API server has them, and not through this build's types.
func (s *site) stored(kind string) []unstructured.Unstructured {
	s.Helper()
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
	s.Must(s.Client.List(s.Context(), &list))
	return list.Items
}

// lastingFields returns what only a move or an edit may change.
func (s *site) lastingFields() map[string]any {
	paths := map[string][][]string{
		"VIPPolicy": {{"metadata", "uid"}, {"spec"}},
		"VIPAssignment": {
			{"metadata", "uid"}, {"spec", "addresses"}, {"spec", "services"}, {"spec", "holder"}, {"spec", "epoch"},
			{"spec", "announcedBy"}, {"spec", "allowedNodes"}, {"spec", "manualMove"},
			{"status", "moves"}, {"status", "gaps"}, {"status", "totalOnNoNode"},
		},
	}
	fields := map[string]any{}
	for kind := range paths {
		for _, object := range s.stored(kind) {
			for _, path := range paths[kind] {
				fields[fmt.Sprint(kind, " ", object.GetName(), " ", path)], _, _ = unstructured.NestedFieldNoCopy(
					object.Object, path...)
			}
		}
	}
	return fields
}

// readsWhole wants this build's types to give back every field of the stored objects.
func (s *site) readsWhole(kind string, typed client.ObjectList) {
	s.Helper()
	var items []map[string]any
	for _, object := range s.stored(kind) {
		items = append(items, object.Object)
	}
	text, err := json.Marshal(map[string]any{"items": items})
	s.Must(err, json.Unmarshal(text, typed))
	again, err := json.Marshal(typed)
	s.Must(err, bedtest.Equal("there is a "+kind, len(items) > 0, true), hasEveryField(text, again))
}
