package snapshot

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// This file names the objects of our own kinds in which decoding has found a fault.

func logNewFaults(ctx context.Context, before, after client.Object) {
	_, known := faultsOf(before)
	kind, faults := faultsOf(after)
	if len(faults) > 0 && !slices.Equal(faults, known) {
		log.FromContext(ctx).Info("An object has a fault", "kind", kind, "name", after.GetName(),
			"fault", faults[0].String(), "faults", len(faults))
	}
}

func faultsOf(object client.Object) (kind string, faults []v1alpha1.FieldFault) {
	switch object := object.(type) {
	case *v1alpha1.VIPAssignment:
		return "VIPAssignment", object.Faults
	case *v1alpha1.VIPPolicy:
		return "VIPPolicy", object.Faults
	}
	return "", nil
}

// AssignmentFaults has a sentence for each VIPAssignment with a fault. They last only while no balancer is at work.
func (s *Snapshot) AssignmentFaults() (sentences []string) {
	for _, object := range s.assignments.List() {
		if a := object.(*v1alpha1.VIPAssignment); len(a.Faults) > 0 {
			sentences = append(sentences,
				fmt.Sprintf("VIPAssignment %s has a fault, which the balancer repairs when it runs: %s.", a.Name, a.Faults[0]))
		}
	}
	slices.Sort(sentences)
	return sentences
}
