package certs

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// ReportOverdue logs an error every minute while the certificate is in the last quarter of its life, by when it
// should have been renewed, with what status says about that. It returns when ctx ends.
func (s *Serving) ReportOverdue(ctx context.Context, status func(context.Context) (Status, error)) {
	ticker := s.clock.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		if leaf := s.leaf(); overdue(leaf.NotBefore, leaf.NotAfter, s.clock.Now()) {
			current, err := status(ctx)
			if err == nil {
				err = errors.New(current.Message)
			}
			log.FromContext(ctx).Error(err, "The serving certificate has not been renewed", "expires", leaf.NotAfter, "certificateReady", current.Ready)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
		}
	}
}
