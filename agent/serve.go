package agent

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"
)

// stuckAfter is long after all that the loop had put into force has run out.
const stuckAfter = 30 * time.Second

// health does not depend on the API server once the agent has started, since the agent is meant to outlive it.
type health struct {
	loopedAt atomic.Pointer[time.Time]
	// ready is set once the agent has written its Lease, or only waits for its predecessor to stop.
	ready atomic.Bool
}

func (h *health) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if at := h.loopedAt.Load(); at != nil && time.Since(*at) > stuckAfter {
			http.Error(w, "the agent is stuck", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !h.ready.Load() {
			http.Error(w, "the agent has not yet written its Lease", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// serve does nothing without a listener. Its failure is no reason to give up the VIPs.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) {
	if listener == nil {
		return
	}
	const timeout = 10 * time.Second
	server := &http.Server{Handler: handler, ReadTimeout: timeout, WriteTimeout: timeout}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		klog.FromContext(ctx).Error(err, "Serving failed", "address", listener.Addr().String())
	}
}
