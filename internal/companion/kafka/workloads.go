package kafka

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/watch"
)

// ownerGrace is how long after its creation a pod waits for news of its owner, which comes by another watch.
const ownerGrace = 2 * time.Second

// workloads reads the pods and their controllers, both indexed by their own controller.
type workloads struct {
	// changed is called for each pod whose record may have changed.
	changed func(pod observe.Key)
	pods    watch.Store[corev1.Pod]
	owners  map[schema.GroupKind]watch.Store[Owner]
}

// watchWorkloads must be called before the manager starts.
func watchWorkloads(ctx context.Context, o *observe.Observer, changed func(observe.Key)) (w *workloads, err error) {
	w = &workloads{changed: changed, owners: map[schema.GroupKind]watch.Store[Owner]{}}
	w.pods, err = observe.Watch(ctx, o, &corev1.Pod{}, controllerID, func(before, after *corev1.Pod) {
		changed(client.ObjectKeyFromObject(cmp.Or(after, before)))
	})
	for kind, version := range ownerVersions {
		owner := &Owner{}
		owner.SetGroupVersionKind(kind.WithVersion(version))
		store, ownerErr := observe.Watch(ctx, o, owner, controllerID, func(before, after *Owner) {
			if before == nil || after == nil || !sameInRecords(before, after) {
				w.notifyPods(kind, cmp.Or(after, before), sets.New[string]())
			}
		})
		w.owners[kind], err = store, errors.Join(err, ownerErr)
	}
	return w, err
}

func ownerID(kind schema.GroupKind, namespace, name string) string {
	return kind.String() + "/" + namespace + "/" + name
}

func controllerID[T client.Object](object T) string {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return ownerID(kindOf(ref), object.GetNamespace(), ref.Name)
	}
	return ""
}

func sameInRecords(a, b *Owner) bool {
	return a.UID == b.UID && a.Labels[sliceLabel] == b.Labels[sliceLabel] &&
		reflect.DeepEqual(metav1.GetControllerOfNoCopy(a), metav1.GetControllerOfNoCopy(b))
}

// notifyPods reports every pod below an owner as changed. seen ends a ring of owners.
func (w *workloads) notifyPods(kind schema.GroupKind, owner *Owner, seen sets.Set[string]) {
	id := ownerID(kind, owner.Namespace, owner.Name)
	if seen.Has(id) {
		return
	}
	seen.Insert(id)
	for _, pod := range w.pods.Find(observe.Index, id) {
		w.changed(client.ObjectKeyFromObject(pod))
	}
	for childKind, store := range w.owners {
		for _, child := range store.Find(observe.Index, id) {
			w.notifyPods(childKind, child, seen)
		}
	}
}

// changes returns the records that a pod is due.
func (w *workloads) changes(key observe.Key, known memory) []record {
	last, pod := decode[PodRecord](known.value), w.pods.Get(key)
	if pod == nil {
		return podChanges(last, nil)
	}
	controller, ownerMissing := TopController(pod, func(kind schema.GroupVersionKind, key observe.Key) *Owner {
		return w.owners[kind.GroupKind()].Get(key)
	})
	switch age := time.Since(pod.CreationTimestamp.Time); {
	case !ownerMissing:
	case last != nil && last.UID == pod.UID:
		// Owners are deleted before their pods, which is no news of the pod.
		controller = cmp.Or(last.Controller, controller)
	case age.Abs() < ownerGrace:
		time.AfterFunc(ownerGrace-age, func() { w.changed(key) })
		return podChanges(last, nil)
	}
	now := Describe(pod, controller)
	// Consumers act on `created`, so a pod that they may have heard of is only updated.
	if !known.lostUntil.IsZero() && !pod.CreationTimestamp.After(known.lostUntil) {
		now.Status = Updated
	}
	records := podChanges(last, &now)
	// A living pod stays in the topic, so that its deletion is noticed also after a restart.
	if len(records) == 0 && known.expiring {
		now.Head = last.next(Updated)
		return []record{now}
	}
	return records
}

// restore keeps in the cache what records are made of.
func restore(trimmed, whole any) {
	switch whole := whole.(type) {
	case *corev1.Pod:
		pod := trimmed.(*corev1.Pod)
		pod.UID, pod.CreationTimestamp = whole.UID, whole.CreationTimestamp
		pod.Labels, pod.OwnerReferences, pod.Status.PodIPs = whole.Labels, whole.OwnerReferences, whole.Status.PodIPs
		pod.Spec.NodeName, pod.Spec.ServiceAccountName = whole.Spec.NodeName, whole.Spec.ServiceAccountName
		pod.Spec.Containers = imagesOnly(whole.Spec.Containers)
		pod.Spec.InitContainers = imagesOnly(whole.Spec.InitContainers)
	case *Owner:
		object := trimmed.(*Owner)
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
