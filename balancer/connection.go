package balancer

import (
	"context"
	"net"
	"net/http"
	"os"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	// Together these end a silent connection before a request on it counts as a stall.
	pingAfter, pingTimeout = 250 * time.Millisecond, 600 * time.Millisecond
	// A dead API server stays behind the cluster's address for a while, so a new connection may reach it too.
	quickDials, quickDialTimeout = 3, 200 * time.Millisecond
)

// FailFast has a client notice within a second that its API server has died, where client-go takes 45 s.
// The node that dies with a VIP often runs an API server too.
func FailFast(config *rest.Config) {
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		for range quickDials {
			connection, err := (&net.Dialer{Timeout: quickDialTimeout}).DialContext(ctx, network, address)
			if !os.IsTimeout(err) {
				return connection, err
			}
		}
		return (&net.Dialer{Timeout: writeTimeout}).DialContext(ctx, network, address)
	}
	config.Wrap(func(outer http.RoundTripper) http.RoundTripper {
		for inner := outer; ; {
			switch transport := inner.(type) {
			case *http.Transport:
				transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout}
				return outer
			case utilnet.RoundTripperWrapper:
				inner = transport.WrappedRoundTripper()
			default:
				return outer
			}
		}
	})
}
