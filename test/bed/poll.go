package bed

import (
	"context"
	"fmt"
	"time"
)

const pollInterval = 50 * time.Millisecond

// Until polls check until it returns nil. On a timeout the error carries check's last complaint.
func Until(ctx context.Context, timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	for {
		complaint := check()
		if complaint == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", timeout, complaint)
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return fmt.Errorf("%w: %w", err, complaint)
		}
	}
}

// Throughout polls check for the whole window, and returns its first complaint.
func Throughout(ctx context.Context, window time.Duration, check func() error) error {
	for start := time.Now(); time.Since(start) < window; {
		if complaint := check(); complaint != nil {
			return fmt.Errorf("after %s: %w", time.Since(start).Round(time.Millisecond), complaint)
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

// Sleep is for measurement windows and staggering. To wait for something, use Until.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
