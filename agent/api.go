package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// dialTimeout ends an attempt before TCP's back-off would delay the next.
const dialTimeout = time.Second

// apiClient knows only the agent's four kinds: a full clientset would double the binary.
type apiClient struct {
	assignments, leases, core, discovery *rest.RESTClient
	parameters                           runtime.ParameterCodec
	// abortConnections also discards what they have not yet sent.
	abortConnections func()
}

func newAPIClient(original *rest.Config) (*apiClient, error) {
	scheme := runtime.NewScheme()
	err := errors.Join(v1alpha1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme))
	if err != nil {
		return nil, err
	}
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Service{}, &corev1.ServiceList{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	config := rest.CopyConfig(original)
	dialer := connrotation.NewDialer(withoutLinger(config.Dial))
	config.Dial, config.QPS, config.Timeout, config.APIPath = dialer.DialContext, -1, 0, "/apis"
	config.ContentConfig = rest.ContentConfig{NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion()}
	// The watches share the heartbeat's connection, so that its answer vouches for them.
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the API client: %w", err)
	}
	clientFor := func(version schema.GroupVersion) (*rest.RESTClient, error) {
		config.GroupVersion = &version
		return rest.RESTClientForConfigAndClient(config, shared)
	}
	assignments, assignmentsErr := clientFor(v1alpha1.GroupVersion)
	leases, leasesErr := clientFor(coordinationv1.SchemeGroupVersion)
	discovery, discoveryErr := clientFor(discoveryv1.SchemeGroupVersion)
	config.APIPath = "/api"
	core, coreErr := clientFor(corev1.SchemeGroupVersion)
	return &apiClient{
		assignments: assignments, leases: leases, core: core, discovery: discovery,
		parameters: runtime.NewParameterCodec(scheme), abortConnections: dialer.CloseAll,
	}, errors.Join(assignmentsErr, leasesErr, discoveryErr, coreErr)
}

// isUninstalled reports whether the agent's rights or its CRD have gone. A restart or an upgrade leaves both.
// A pod that is deleted by force has an invalid token too, so that counts only once the assignments have gone.
func (c *apiClient) isUninstalled(ctx context.Context, hasAssignments bool) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
	defer cancel()
	err := c.assignments.Get().Resource("vipassignments").Param("limit", "1").MaxRetries(0).Do(ctx).Error()
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) && !hasAssignments
}

// withoutLinger keeps the kernel from delivering a stale report when a partition heals.
func withoutLinger(dial connrotation.DialFunc) connrotation.DialFunc {
	if dial == nil {
		dial = (&net.Dialer{}).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if tcp, ok := conn.(*net.TCPConn); ok && err == nil {
			if err := tcp.SetLinger(0); err != nil {
				return nil, errors.Join(err, tcp.Close())
			}
		}
		return conn, err
	}
}

// isAnswer reports whether a request reached an API server that works. A refusal is an answer. A server error is
// none: it comes from a proxy in front, or from an API server without its etcd.
func isAnswer(err error) bool {
	refusal, refused := errors.AsType[*apierrors.StatusError](err)
	return err == nil || refused && refusal.Status().Code < http.StatusInternalServerError
}
