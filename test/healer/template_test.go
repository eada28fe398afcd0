package healer

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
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
	s.getsEvent("w1", "Warning RepairBlocked", "somebody else's")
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

// Self Node Remediation takes a Machine owner to mean that the request is not for it to reboot the node.
func TestOnlyClusterAPIsRemediationsHaveAMachineAsOwner(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addMachine("w1")
	s.sicken("w1")
	s.start(byTemplate)
	s.becomes("w1", underRepair)
	s.Must(bedtest.Differs(0, len(s.remediation("w1").GetOwnerReferences())))
}

func TestARemediatorThatMayDeleteMachinesNeedsTheSameConsent(t *testing.T) {
	s := newSite(t, "w1", "w2")
	unknownRemediator := strings.Replace(byTemplate, ", only-reboots: true", "", 1)
	s.addVolume("local: {path: /data}, " + pinnedTo("kubernetes.io/hostname", "w1"))
	s.sicken("w1")
	healer := s.start(unknownRemediator)
	s.getsEvent("w1", "Warning ProviderOff", "safety.replace-servers")

	healer.Kill()
	healer = s.start(unknownRemediator + replacing)
	s.Eventually(s.isBlockedBy("w1", "PersistentVolume data"))
	s.Must(s.is("w1", onlyMarked)())

	healer.Kill()
	s.start(unknownRemediator + replacingAnything)
	s.becomes("w1", underRepair)
}

func TestMetal3GetsItsMachineAndReportsAPhase(t *testing.T) {
	const group = "infrastructure.cluster.x-k8s.io"
	s := newSite(t, "w1", "w2")
	s.define(group, "v1beta1", "Metal3RemediationTemplate", "Namespaced")
	s.define(group, "v1beta1", "Metal3Remediation", "Namespaced")
	s.createCustom("{apiVersion: " + group + "/v1beta1, kind: Metal3RemediationTemplate, " +
		"metadata: {namespace: default, name: reboot}, spec: {template: {}}}")
	s.sicken("w1")
	s.start(whenBroken + replacing +
		"template: {api-version: " + group + "/v1beta1, kind: Metal3RemediationTemplate, namespace: default, name: reboot}")
	s.Eventually(s.isBlockedBy("w1", "needs the node's Machine"))

	s.addMachine("w2")
	s.claimMachine("w1", "of-w2")
	s.Eventually(s.isBlockedBy("w1", `whose node is "w2"`))

	s.addMachine("w1")
	s.getsEvent("w1", "Normal RepairRequested", "")
	remediation := s.parse("{apiVersion: " + group + "/v1beta1, kind: Metal3Remediation, " +
		"metadata: {namespace: default, name: w1}}")
	s.patch(remediation, `{"status":{"phase":"Deleting machine"}}`)
	if owners := remediation.GetOwnerReferences(); len(owners) != 1 || owners[0].Name != "of-w1" {
		t.Errorf("the owners are %v", owners)
	}
	s.getsEvent("w1", "Warning RepairFailed", "Deleting machine")
}
