package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// dialTimeout ends an attempt before TCP's back-off would delay the next.
const dialTimeout = time.Second

// apiClient knows only the agent's two kinds: a full clientset would double the binary.
type apiClient struct {
	assignments, leases *rest.RESTClient
	parameters          runtime.ParameterCodec
	// abortConnections also discards what they have not yet sent.
	abortConnections func()
}

func newAPIClient(original *rest.Config) (*apiClient, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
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
	return &apiClient{
		assignments: assignments, leases: leases,
		parameters: runtime.NewParameterCodec(scheme), abortConnections: dialer.CloseAll,
	}, errors.Join(assignmentsErr, leasesErr)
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
