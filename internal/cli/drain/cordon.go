package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Mark is the value of the evacuation annotation that a drain writes.
const Mark = "drain"

// nodeChange is idempotent: a node that apply leaves as it is has been changed already.
type nodeChange struct {
	done  string
	apply func(*corev1.Node)
}

var (
	cordon   = nodeChange{"cordoned", func(node *corev1.Node) { node.Spec.Unschedulable = true }}
	uncordon = nodeChange{"uncordoned and open to VIPs", func(node *corev1.Node) {
		node.Spec.Unschedulable = false
		delete(node.Annotations, placement.EvacuateKey)
		if placement.Evacuating(node.Labels) {
			delete(node.Labels, placement.EvacuateKey)
		}
	}}
	markForEvacuation = nodeChange{"cordoned and marked for evacuation", func(node *corev1.Node) {
		node.Spec.Unschedulable = true
		// Over any other mark, since this is how the healer learns to leave the node and its cordon alone.
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, placement.EvacuateKey, Mark)
	}}
)

// Cordon cordons the nodes.
func (r *Run) Cordon(ctx context.Context) error { return r.patchNodes(ctx, cordon) }

// Uncordon uncordons the nodes and clears their evacuation marks.
func (r *Run) Uncordon(ctx context.Context) error { return r.patchNodes(ctx, uncordon) }

func (r *Run) patchNodes(ctx context.Context, change nodeChange) error {
	for _, name := range r.nodes {
		var changed bool
		err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			changed, err = r.patchNode(ctx, name, change)
			return err
		})
		switch {
		case err != nil:
			return fmt.Errorf("changing node %s: %w", name, err)
		case !changed:
			r.say("Node %s is already %s.", name, change.done)
		case r.DryRun != DryRunNone:
			r.say("Node %s would be %s.", name, change.done)
		default:
			r.say("Node %s is %s.", name, change.done)
		}
	}
	return nil
}

func (r *Run) patchNode(ctx context.Context, name string, change nodeChange) (changed bool, err error) {
	nodes := r.live.Client.CoreV1().Nodes()
	before, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	wanted := before.DeepCopy()
	change.apply(wanted)
	mark := before.Annotations[placement.EvacuateKey]
	if mark != "" && mark != Mark && mark != wanted.Annotations[placement.EvacuateKey] {
		r.say("Node %s had the evacuation mark %q.", name, mark)
	}
	if alike(before, wanted) || r.DryRun == DryRunClient {
		return !alike(before, wanted), nil
	}
	patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(wanted)
	if err != nil {
		return false, err
	}
	var options metav1.PatchOptions
	if r.DryRun == DryRunServer {
		options.DryRun = []string{metav1.DryRunAll}
	}
	stored, err := nodes.Patch(ctx, name, types.MergePatchType, patch, options)
	if err == nil && !alike(stored, wanted) {
		err = report.Refuse("node %s is not %s: an admission webhook or policy undid the change", name, change.done)
	}
	return true, err
}

func alike(a, b *corev1.Node) bool {
	markA, markedA := a.Annotations[placement.EvacuateKey]
	markB, markedB := b.Annotations[placement.EvacuateKey]
	return a.Spec.Unschedulable == b.Spec.Unschedulable && markA == markB && markedA == markedB &&
		placement.Evacuating(a.Labels) == placement.Evacuating(b.Labels)
}
