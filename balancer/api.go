package balancer

import (
	"context"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// A request that takes this long suggests that kube-vip's renewals are held up too.
	stall        = time.Second
	writeTimeout = 5 * time.Second
)

// API is every request that the balancer makes, other than watches, Events and its leader election.
// A write fails with a conflict unless the stored object still has the resourceVersion that it starts from.
type API interface {
	GetLease(ctx context.Context, key snapshot.Key) (*coordinationv1.Lease, error)
	CreateLease(ctx context.Context, lease *coordinationv1.Lease) error
	PatchLease(ctx context.Context, before, after *coordinationv1.Lease) error
	AnnotateService(ctx context.Context, service *corev1.Service, key, value string) error
	// WriteAssignment creates one if before is nil, and deletes it if after is.
	WriteAssignment(ctx context.Context, before, after *v1alpha1.VIPAssignment) error
	WritePolicyStatus(ctx context.Context, policy *v1alpha1.VIPPolicy) error
	// WithdrawPod sets a pod's condition Ready to false, and reports whether it was ready and on that node.
	WithdrawPod(ctx context.Context, key snapshot.Key, node string) (bool, error)
	// MayServeServices reports whether an account may write the status of every Service, as kube-vip must.
	MayServeServices(ctx context.Context, account string) (bool, error)
}

// request makes an API call, and notes a failure or a stall as trouble. Writes to users' objects do not come this
// way: an admission policy that fails in one namespace must not stop the clocks for all.
func (b *Balancer) request(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	var started time.Time
	attempt := func() error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		started = b.Clock.Now()
		return call(ctx)
	}
	err := attempt()
	// If a new connection works at once, only our API server has gone, and kube-vip's renewals were not held up.
	if utilnet.IsHTTP2ConnectionLost(err) {
		err = attempt()
	}
	if showsOutage(err) || b.Clock.Since(started) >= stall {
		b.Liveness.NoteAPITrouble()
	}
	return err
}

// showsOutage tells a failure of the API server from its verdict on one object.
func showsOutage(err error) bool {
	return err != nil && !isOvertaken(err) &&
		!apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err)
}

// isOvertaken reports whether a write failed because someone else's came first.
func isOvertaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

func (b *Balancer) getLease(ctx context.Context, key snapshot.Key) (lease *coordinationv1.Lease, err error) {
	err = b.request(ctx, stall, func(ctx context.Context) error {
		lease, err = b.API.GetLease(ctx, key)
		return err
	})
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{}, nil
	}
	return lease, err
}

// storeLease changes one of our own Leases, or creates it if before is empty.
func (b *Balancer) storeLease(ctx context.Context, key snapshot.Key, before *coordinationv1.Lease,
	change func(*coordinationv1.Lease),
) error {
	after := before.DeepCopy()
	after.Namespace, after.Name = key.Namespace, key.Name
	change(after)
	return b.request(ctx, writeTimeout, func(ctx context.Context) error {
		if before.ResourceVersion == "" {
			return b.API.CreateLease(ctx, after)
		}
		return b.API.PatchLease(ctx, before, after)
	})
}

// kubeAPI implements API with a client that has no cache.
type kubeAPI struct{ client client.Client }

func (k kubeAPI) GetLease(ctx context.Context, key snapshot.Key) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	return lease, k.client.Get(ctx, key, lease)
}

func (k kubeAPI) CreateLease(ctx context.Context, lease *coordinationv1.Lease) error {
	return k.client.Create(ctx, lease)
}

func (k kubeAPI) PatchLease(ctx context.Context, before, after *coordinationv1.Lease) error {
	// The cache has only our own labels and annotations. Without one more, removing the last would remove them all.
	before, after = before.DeepCopy(), after.DeepCopy()
	for _, lease := range []*coordinationv1.Lease{before, after} {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, "others", "")
		metav1.SetMetaDataLabel(&lease.ObjectMeta, "others", "")
	}
	return k.patch(ctx, before, after)
}

func (k kubeAPI) AnnotateService(ctx context.Context, service *corev1.Service, key, value string) error {
	annotated := service.DeepCopy()
	metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, key, value)
	return k.patch(ctx, service, annotated)
}

func (k kubeAPI) patch(ctx context.Context, before, after client.Object) error {
	return k.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (k kubeAPI) WriteAssignment(ctx context.Context, before, after *v1alpha1.VIPAssignment) error {
	switch {
	case before == nil:
		return k.client.Create(ctx, after)
	case after == nil:
		return k.client.Delete(ctx, before.DeepCopy(), client.Preconditions{ResourceVersion: &before.ResourceVersion})
	}
	return k.client.Update(ctx, after)
}

func (k kubeAPI) WritePolicyStatus(ctx context.Context, policy *v1alpha1.VIPPolicy) error {
	return k.client.Status().Update(ctx, policy)
}

func (k kubeAPI) WithdrawPod(ctx context.Context, key snapshot.Key, node string) (bool, error) {
	// A tenant can write an EndpointSlice, so only the pod itself says where it is.
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if err := k.client.SubResource("status").Get(ctx, pod, pod); err != nil {
		return false, err
	}
	ready := slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	if ready < 0 || pod.Spec.NodeName != node {
		return false, nil
	}
	patch := client.StrategicMergeFrom(pod.DeepCopy(), client.MergeFromWithOptimisticLock{})
	condition := &pod.Status.Conditions[ready]
	condition.Status, condition.LastTransitionTime = corev1.ConditionFalse, metav1.Now()
	condition.Reason, condition.Message = withdrawnReason, withdrawnMessage
	err := k.client.Status().Patch(ctx, pod, patch)
	return err == nil, err
}

func (k kubeAPI) MayServeServices(ctx context.Context, account string) (bool, error) {
	namespace, _, err := serviceaccount.SplitUsername(account)
	if err != nil {
		return false, err
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: account, Groups: append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "update", Resource: "services", Subresource: "status",
		},
	}}
	err = k.client.Create(ctx, review)
	return review.Status.Allowed, err
}
