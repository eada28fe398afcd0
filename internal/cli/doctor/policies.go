package doctor

import (
	"fmt"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

func (e *examination) checkPolicies() {
	for _, policy := range e.Policies() {
		for _, fault := range policy.Faults {
			e.fault("InvalidPolicy", "VIPPolicy "+policy.Name, policy.Explain(fault), "run: kubectl edit vippolicy "+policy.Name)
		}
		if len(policy.Faults) == 0 && len(e.Under(policy.Name)) == 0 {
			e.notes = append(e.notes, fmt.Sprintf("VIPPolicy %s matches no Service.", policy.Name))
		}
	}
	for _, vip := range e.vips {
		if !vip.Managed {
			continue
		}
		if service := e.Service(vip.Key()); service != nil && service.Fault.Key != "" {
			e.warnToRemove(service.Fault.Key, string(snapshot.InvalidAnnotation), vip.Key(),
				"an annotation does not parse, and is ignored: "+service.Fault.String(), "correct it, or remove it")
		}
		if rule := vip.View.Group.Decision.BrokenRule(vip.Holder); rule != nil && vip.State != move.Moving {
			e.fault("RuleBroken", nameOf(vip.Key()), fmt.Sprintf("the VIP is on %s, which the hard rule %s forbids",
				vip.Holder, rule), "have an agent that can fence run there, and see: "+explainCommand(vip))
		}
		if vip.ManualMove != nil {
			e.notes = append(e.notes, fmt.Sprintf("The VIP of %s was %s. To end that, run: %s",
				vip.Key(), move.DescribeManualMove(vip.ManualMove), inspect.UndoCommand(vip.Key())))
		}
	}
}

func explainCommand(vip inspect.VIP) string {
	return fmt.Sprintf("kubectl vip explain %s -n %s", vip.Service, vip.Namespace)
}
