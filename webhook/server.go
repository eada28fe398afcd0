package webhook

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync/atomic"
	"time"

	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
)

const drainTime = time.Second

// NewServer returns a webhook server that asks its clients to hang up before it stops. The API server keeps using
// a connection to a pod that has left the Service, and does not repeat a request that meets that connection closing.
func NewServer(options ctrlwebhook.Options) ctrlwebhook.Server {
	// The API server speaks HTTP/1.1 to a Service in any case, and draining relies on its Connection header.
	options.TLSOpts = append(options.TLSOpts, func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} })
	return &drainingServer{Server: ctrlwebhook.NewServer(options)}
}

type drainingServer struct {
	ctrlwebhook.Server
	draining atomic.Bool
}

func (s *drainingServer) Register(path string, hook http.Handler) {
	s.Server.Register(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		hook.ServeHTTP(w, r)
	}))
}

func (s *drainingServer) Start(ctx context.Context) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		s.draining.Store(true)
		time.AfterFunc(drainTime, stop)
	})()
	return s.Server.Start(serving)
}
