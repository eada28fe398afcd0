package healer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/provider"
)

const (
	mayDeleteServer = "the repair may delete the server"
	// hostPathPodKey names a pod that has written to the node's disk. It is not in the record, which operators delete
	// to start over. The healer never removes it, since it cannot see when the data has gone.
	hostPathPodKey = "kube-vip-balancer.io/healer-host-path-pod"
)

// guardDisks refuses an attempt that may delete the server while there is data on its disks. It does so for a node that
// does not answer too: the disks of a dead server can still be read.
func (w *worker) guardDisks(ctx context.Context, replace bool) error {
	if !replace && !w.config.RemediatorMayDelete() {
		return nil
	}
	pods, err := w.workloadPods(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(w.guardLocalVolumes(ctx, pods), w.guardScratchData(mayDeleteServer, pods))
}

// guardLocalVolumes goes by the PersistentVolumes themselves, since a drain evicts their pods and leaves their data.
func (w *worker) guardLocalVolumes(ctx context.Context, pods []corev1.Pod) error {
	const cure = "replace the node yourself, or set safety.delete-local-volumes"
	if w.config.Safety.DeleteLocalVolumes {
		return nil
	}
	volumes, err := w.api.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("looking for local volumes: %w", err)
	}
	for _, volume := range volumes.Items {
		if mayBeOnDisksOf(w.node, volume.Spec) {
			return provider.Refuse("%s, and PersistentVolume %s may be on its disks; %s", mayDeleteServer, volume.Name, cure)
		}
	}
	if pod := findHostPathPod(pods); pod != "" {
		return provider.Refuse("%s, and pod %s has a hostPath volume on its disks; %s", mayDeleteServer, pod, cure)
	}
	if pod := w.node.Annotations[hostPathPodKey]; pod != "" {
		return provider.Refuse("%s, and pod %s has had a hostPath volume on its disks; if that data may go, "+
			"delete the Node's annotation %s; otherwise %s", mayDeleteServer, pod, hostPathPodKey, cure)
	}
	return nil
}

// mayBeOnDisksOf takes any volume for local that this node can use, and another node of the same zone could not.
// That is all that a CSI driver says of where its data is.
func mayBeOnDisksOf(node *corev1.Node, volume corev1.PersistentVolumeSpec) bool {
	own := labels.Merge(node.Labels, labels.Set{metav1.ObjectNameField: node.Name})
	if !fitsNode(volume, own) {
		return false
	}
	if volume.Local != nil || volume.HostPath != nil {
		return true
	}
	zone := maps.Clone(own)
	// Drivers have keys of their own for these, such as topology.cinder.csi.openstack.org/zone.
	maps.DeleteFunc(zone, func(key, _ string) bool {
		return !strings.HasSuffix(key, "zone") && !strings.HasSuffix(key, "region")
	})
	return !fitsNode(volume, zone)
}

// fitsNode reports whether a volume's affinity admits a node, given as its labels and its metadata.name.
func fitsNode(volume corev1.PersistentVolumeSpec, node labels.Set) bool {
	if volume.NodeAffinity == nil || volume.NodeAffinity.Required == nil {
		return true
	}
	excludes := func(r corev1.NodeSelectorRequirement) bool {
		requirement, err := labels.NewRequirement(r.Key, operators[r.Operator], r.Values)
		if err != nil {
			// A node's name may be too long for a label's value.
			return !slices.Contains(r.Values, node[r.Key])
		}
		return !requirement.Matches(node)
	}
	return slices.ContainsFunc(volume.NodeAffinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), excludes)
	})
}

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
	corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
}

// workloadPods returns the node's pods, also those that have ended. It leaves out DaemonSet and mirror pods, which
// every node has, and which start afresh on a new one.
func (w *worker) workloadPods(ctx context.Context) ([]corev1.Pod, error) {
	onNode := fields.OneTermEqualSelector("spec.nodeName", w.node.Name).String()
	pods, err := w.api.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: onNode})
	if err != nil {
		return nil, fmt.Errorf("listing the node's pods: %w", err)
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		controller := ptr.Deref(metav1.GetControllerOf(&pod), metav1.OwnerReference{})
		return controller.Kind == "DaemonSet" || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
	}), nil
}

// findHostPathPod returns the namespace and name of a pod that can write to a hostPath volume, or "".
func findHostPathPod(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath != nil && canWrite(pod.Spec, volume.Name) {
				return pod.Namespace + "/" + pod.Name
			}
		}
	}
	return ""
}

func canWrite(pod corev1.PodSpec, volume string) bool {
	writes := func(mount corev1.VolumeMount) bool { return mount.Name == volume && !mount.ReadOnly }
	return slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, writes)
	})
}
