package healer

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func TestAnothersRemediationIsLeftAlone(t *testing.T) {
	s := newSite(t, "w1", "w2")
	theirs := bed.Remediation("w1")
	s.create(theirs)
	s.sicken("w1")
	s.start(byTemplate)
	s.getsEvent("w1", "Warning ProviderError", "somebody else's")
	s.cure("w1")
	s.becomes("w1", "remediated")
	s.stays(s.is("w1", "remediated"))
	s.Must(bedtest.Equal("their remediation's version",
		s.remediation("w1").GetResourceVersion(), theirs.GetResourceVersion()))
}

func TestNextAttemptWaitsForTheRemediatorToLetGo(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.sicken("w1")
	s.start(byTemplate + "rebuild-delay-after-reboot: 0s")
	s.becomes("w1", underRepair)
	setFinalizers := func(list string) {
		s.Must(cluster.Client.Patch(s.ctx, bed.Remediation("w1"),
			client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`))))
	}
	setFinalizers(`["remediation.example.com/busy"]`)
	s.Must(cluster.ConcludeRemediation(s.ctx, "w1", false, ""))
	s.Eventually(func() error {
		return bedtest.Equal("its deletion", s.remediation("w1").GetDeletionTimestamp() != nil, true)
	})
	setFinalizers("null")
	s.getsEvent("w1", "Normal RepairRequested", "Attempt 2 ")
	s.stays(s.is("w1", underRepair))
}

func TestRemediationBelongsToTheNodesMachine(t *testing.T) {
	s := newSite(t, "w1", "w2")
	object := func(text string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		s.Must(yaml.Unmarshal([]byte(text), &object.Object))
		return object
	}
	s.create(object(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: machines.cluster.x-k8s.io, annotations: {api-approved.kubernetes.io: unapproved}},
		spec: {group: cluster.x-k8s.io, scope: Namespaced, names: {kind: Machine, plural: machines},
			versions: [{name: v1beta2, served: true, storage: true,
				schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`))
	for _, node := range []string{"w1", "w2"} {
		machine := object("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, " +
			"metadata: {namespace: default, name: of-" + node + "}, status: {nodeRef: {name: " + node + "}}}")
		s.Eventually(func() error { return cluster.Client.Create(s.ctx, machine) })
	}
	claim := func(machine string) {
		s.edit("w1", func(node *corev1.Node) {
			node.Annotations["cluster.x-k8s.io/cluster-namespace"] = "default"
			node.Annotations["cluster.x-k8s.io/machine"] = machine
		})
	}
	claim("of-w2")
	s.sicken("w1")
	s.start(byTemplate)
	s.getsEvent("w1", "Warning ProviderError", `whose node is "w2"`)
	claim("of-w1")
	s.becomes("w1", underRepair)
	owners := s.remediation("w1").GetOwnerReferences()
	if len(owners) != 1 || owners[0].Kind != "Machine" || owners[0].Name != "of-w1" {
		t.Errorf("the owners are %v", owners)
	}
}
