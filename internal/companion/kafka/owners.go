package kafka

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// sliceLabel, on the top controller, stands in for its name.
const sliceLabel = "xos_slice_name"

// ownerVersions has the kinds of controller that are read. To read any kind would take a role that reads Secrets too.
var ownerVersions = map[schema.GroupKind]string{
	{Group: appsv1.GroupName, Kind: "ReplicaSet"}:  "v1",
	{Group: appsv1.GroupName, Kind: "Deployment"}:  "v1",
	{Group: appsv1.GroupName, Kind: "StatefulSet"}: "v1",
	{Group: appsv1.GroupName, Kind: "DaemonSet"}:   "v1",
	{Group: batchv1.GroupName, Kind: "Job"}:        "v1",
	{Group: batchv1.GroupName, Kind: "CronJob"}:    "v1",
	{Kind: "ReplicationController"}:                "v1",
}

// Owner is what is read of a controller.
type Owner = metav1.PartialObjectMetadata

func kindOf(reference *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
}

// TopController follows a pod's chain of controllers. find returns nil for one that is missing, which is then the top.
func TopController(pod *corev1.Pod, find func(schema.GroupVersionKind, observe.Key) *Owner,
) (top *Controller, ownerMissing bool) {
	// Owners can form a ring.
	const longestChain = 16
	ref := metav1.GetControllerOfNoCopy(pod)
	for length := 0; ref != nil && length < longestChain; length++ {
		top = &Controller{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
		version, isRead := ownerVersions[kindOf(ref)]
		if !isRead {
			break
		}
		owner := find(kindOf(ref).WithVersion(version), observe.Key{Namespace: pod.Namespace, Name: ref.Name})
		if owner == nil || owner.UID != ref.UID {
			return top, true
		}
		top.Name, ref = cmp.Or(owner.Labels[sliceLabel], top.Name), metav1.GetControllerOfNoCopy(owner)
	}
	return top, false
}
