package healer

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

const (
	// scaleDownKey keeps Cluster Autoscaler from deleting a node.
	scaleDownKey = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// ownScaleDownKey says that the healer set it. It is not in the record, which operators delete to start over.
	ownScaleDownKey = "kube-vip-balancer.io/healer-disabled-scale-down"
)

// scaleDownChanges returns the annotations to set, and as nil those to remove. To an autoscaler a drained node is
// unneeded, so it would delete the server and its local volumes while the healer waits for a reboot.
func (h *healer) scaleDownChanges(node *corev1.Node, record decide.Record) map[string]any {
	mayDeleteAnyServer := h.config.Safety.ReplaceServers && h.config.Safety.DeleteLocalVolumes
	protect := h.policy.Repairs && record.InTreatment() && !mayDeleteAnyServer
	switch {
	case protect && node.Annotations[scaleDownKey] != "true":
		return map[string]any{scaleDownKey: "true", ownScaleDownKey: "true"}
	case !protect && node.Annotations[ownScaleDownKey] != "":
		return map[string]any{scaleDownKey: nil, ownScaleDownKey: nil}
	}
	return nil
}
