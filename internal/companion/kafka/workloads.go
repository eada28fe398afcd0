package kafka

import (
	"cmp"
	"reflect"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// sliceLabel, on the top controller, stands in for its name.
const sliceLabel = "xos_slice_name"

// ownerKinds are the controllers that are read. To read any kind at all would take a role that reads Secrets too.
var ownerKinds = map[schema.GroupKind]bool{
	{Group: appsv1.GroupName, Kind: "ReplicaSet"}:  true,
	{Group: appsv1.GroupName, Kind: "Deployment"}:  true,
	{Group: appsv1.GroupName, Kind: "StatefulSet"}: true,
	{Group: appsv1.GroupName, Kind: "DaemonSet"}:   true,
	{Group: batchv1.GroupName, Kind: "Job"}:        true,
	{Group: batchv1.GroupName, Kind: "CronJob"}:    true,
	{Kind: "ReplicationController"}:                true,
}

const ownerVersion = "v1"

var podGroupKind = schema.GroupKind{Kind: "Pod"}

type objectKey struct {
	kind schema.GroupKind
	observe.Key
}

func referredTo(namespace string, reference *metav1.OwnerReference) objectKey {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
	return objectKey{kind, observe.Key{Namespace: namespace, Name: reference.Name}}
}

type owner struct {
	uid        types.UID
	slice      string
	controller *metav1.OwnerReference
}

// workloads holds the pods and their controllers.
type workloads struct {
	// changed is called for each pod whose record may have changed.
	changed func(pod observe.Key)

	mu       sync.Mutex
	pods     map[observe.Key]*corev1.Pod
	owners   map[objectKey]owner
	children map[objectKey]sets.Set[objectKey]
}

func newWorkloads(changed func(observe.Key)) *workloads {
	return &workloads{
		changed: changed,
		pods:    map[observe.Key]*corev1.Pod{}, owners: map[objectKey]owner{}, children: map[objectKey]sets.Set[objectKey]{},
	}
}

// restore keeps in the cache what records are made of.
func restore(trimmed, whole any) {
	switch whole := whole.(type) {
	case *corev1.Pod:
		pod := trimmed.(*corev1.Pod)
		pod.UID, pod.CreationTimestamp, pod.Labels, pod.OwnerReferences = whole.UID, whole.CreationTimestamp, whole.Labels, whole.OwnerReferences
		pod.Spec.NodeName, pod.Spec.ServiceAccountName, pod.Status.PodIPs = whole.Spec.NodeName, whole.Spec.ServiceAccountName, whole.Status.PodIPs
		pod.Spec.Containers, pod.Spec.InitContainers = imagesOnly(whole.Spec.Containers), imagesOnly(whole.Spec.InitContainers)
	case *metav1.PartialObjectMetadata:
		object := trimmed.(*metav1.PartialObjectMetadata)
		object.ManagedFields, object.Annotations = nil, nil
	}
}

func imagesOnly(containers []corev1.Container) []corev1.Container {
	kept := make([]corev1.Container, len(containers))
	for i, container := range containers {
		kept[i] = corev1.Container{Name: container.Name, Image: container.Image}
	}
	return kept
}

func (w *workloads) updatePod(object client.Object, exists bool) {
	key := objectKey{podGroupKind, client.ObjectKeyFromObject(object)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if known := w.pods[key.Key]; known != nil {
		delete(w.pods, key.Key)
		w.disown(key, metav1.GetControllerOfNoCopy(known))
	}
	if exists {
		w.pods[key.Key] = object.(*corev1.Pod)
		w.adopt(key, metav1.GetControllerOfNoCopy(object))
	}
	w.changed(key.Key)
}

func (w *workloads) updateOwner(kind schema.GroupKind, object client.Object, exists bool) {
	key := objectKey{kind, client.ObjectKeyFromObject(object)}
	current := owner{uid: object.GetUID(), slice: object.GetLabels()[sliceLabel], controller: metav1.GetControllerOf(object)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if exists && reflect.DeepEqual(w.owners[key], current) {
		return
	}
	w.disown(key, w.owners[key].controller)
	if delete(w.owners, key); exists {
		w.owners[key] = current
		w.adopt(key, current.controller)
	}
	w.notifyPods(key, sets.New(key))
}

func (w *workloads) adopt(child objectKey, controller *metav1.OwnerReference) {
	if controller == nil {
		return
	}
	parent := referredTo(child.Namespace, controller)
	if w.children[parent] == nil {
		w.children[parent] = sets.New[objectKey]()
	}
	w.children[parent].Insert(child)
}

func (w *workloads) disown(child objectKey, controller *metav1.OwnerReference) {
	if controller == nil {
		return
	}
	if parent := referredTo(child.Namespace, controller); w.children[parent].Delete(child).Len() == 0 {
		delete(w.children, parent)
	}
}

func (w *workloads) notifyPods(parent objectKey, seen sets.Set[objectKey]) {
	for child := range w.children[parent] {
		if child.kind == podGroupKind {
			w.changed(child.Key)
		} else if !seen.Has(child) {
			w.notifyPods(child, seen.Insert(child))
		}
	}
}

func (w *workloads) podKeys() []observe.Key {
	w.mu.Lock()
	defer w.mu.Unlock()
	return sets.KeySet(w.pods).UnsortedList()
}

// pod returns a pod, or nil, and its top controller. If an owner on the way up is missing, that one is the top.
func (w *workloads) pod(key observe.Key) (pod *corev1.Pod, top *Controller, ownerMissing bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if pod = w.pods[key]; pod == nil {
		return nil, nil, false
	}
	// Owners can form a ring.
	const longestChain = 16
	reference := metav1.GetControllerOfNoCopy(pod)
	for length := 0; reference != nil && length < longestChain; length++ {
		top = &Controller{APIVersion: reference.APIVersion, Kind: reference.Kind, Name: reference.Name, UID: reference.UID}
		ownerKey := referredTo(key.Namespace, reference)
		found := w.owners[ownerKey]
		if found.uid != reference.UID {
			return pod, top, ownerKinds[ownerKey.kind]
		}
		top.Name, reference = cmp.Or(found.slice, top.Name), found.controller
	}
	return pod, top, false
}
