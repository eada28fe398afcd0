package balancer

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

const (
	// A request that takes this long suggests that kube-vip's renewals are held up too.
	stall        = time.Second
	writeTimeout = 5 * time.Second
)

// request makes an API call, and takes a failure or a stall as cause for Doubt. Writes to users' objects do not come
// this way: an admission policy that fails in one namespace must not stop the clocks for all.
func (b *Balancer) request(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	started := b.Clock.Now()
	err := call(ctx)
	if showsOutage(err) || b.Clock.Since(started) >= stall {
		b.Doubt()
	}
	return err
}

// showsOutage tells a failure of the API server from its verdict on one object.
func showsOutage(err error) bool {
	return err != nil && !isOvertaken(err) && !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) && !apierrors.IsBadRequest(err)
}

// isOvertaken reports whether a write failed because someone else's came first.
func isOvertaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

// getLease reads past the cache. A Lease that does not exist reads as an empty one.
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

// heartbeat returns the time of a node's last heartbeat by its own clock, or zero.
func (b *Balancer) heartbeat(ctx context.Context, node string) (metav1.MicroTime, error) {
	lease, err := b.getLease(ctx, snapshot.Key{Namespace: corev1.NamespaceNodeLease, Name: node})
	if err != nil || lease.Spec.RenewTime == nil {
		return metav1.MicroTime{}, err
	}
	return *lease.Spec.RenewTime, nil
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
	return k.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (k kubeAPI) AnnotateService(ctx context.Context, service *corev1.Service, key, value string) error {
	annotated := service.DeepCopy()
	metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, key, value)
	return k.client.Patch(ctx, annotated, client.MergeFromWithOptions(service, client.MergeFromWithOptimisticLock{}))
}

func (k kubeAPI) MayServeServices(ctx context.Context, account string) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               account,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "update", Resource: "services", Subresource: "status"},
	}}
	if namespace, _, err := serviceaccount.SplitUsername(account); err == nil {
		review.Spec.Groups = append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated)
	}
	err := k.client.Create(ctx, review)
	return review.Status.Allowed, err
}
