package webhook

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
)

const drainTime = time.Second

// NewServer returns a webhook server that asks its clients to hang up before it stops. The API server keeps using
// a connection to a pod that has left the Service, and does not repeat a request that meets that connection closing.
func NewServer(options ctrlwebhook.Options) ctrlwebhook.Server {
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
