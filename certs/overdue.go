package certs

import (
	"cmp"
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// ReportOverdue logs an error every minute while the certificate is in the last quarter of its life and should have
// been renewed, with what status says about that. It returns when ctx ends.
func (s *Serving) ReportOverdue(ctx context.Context, status func(context.Context) (Status, error)) {
	ticker := s.clock.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		if leaf, now := s.leaf(), s.clock.Now(); inLastQuarter(leaf.NotBefore, leaf.NotAfter, now) {
			current, err := status(ctx)
			if !current.NotAfter.Equal(leaf.NotAfter) || now.After(current.RenewalTime) {
				log.FromContext(ctx).Error(cmp.Or(err, errors.New(current.Message)), "The serving certificate has not been renewed",
					"expires", leaf.NotAfter, "certificateReady", current.Ready)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
		}
	}
}
