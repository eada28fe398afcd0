package bed

import (
	"context"
	"fmt"
	"time"
)

// pause spaces the checks of one wait, so that waiting tests leave the processor to the programs that they wait for.
// A check that only reads memory is always repeated after the shortest pause. One that asks a server is repeated
// less often as the wait goes on, and one that runs a command from the start.
func pause(waited, checkTook time.Duration) time.Duration {
	const shortest, longest = 50 * time.Millisecond, 400 * time.Millisecond
	wanted := min(max(waited/4, 3*checkTook), 200*checkTook)
	return min(max(wanted, shortest), longest)
}

// Until polls check until it returns nil. On a timeout the error carries check's last complaint.
func Until(ctx context.Context, timeout time.Duration, check func() error) error {
	for start := time.Now(); ; {
		began := time.Now()
		complaint := check()
		if complaint == nil {
			return nil
		}
		if time.Since(start) > timeout {
			return fmt.Errorf("after %s: %w", timeout, complaint)
		}
		if err := Sleep(ctx, pause(time.Since(start), time.Since(began))); err != nil {
			return fmt.Errorf("%w: %w", err, complaint)
		}
	}
}

// Throughout polls check for the whole window, and returns its first complaint.
func Throughout(ctx context.Context, window time.Duration, check func() error) error {
	for start := time.Now(); ; {
		began := time.Now()
		if complaint := check(); complaint != nil {
			return fmt.Errorf("after %s: %w", time.Since(start).Round(time.Millisecond), complaint)
		}
		left := window - time.Since(start)
		if left <= 0 {
			return nil
		}
		if err := Sleep(ctx, min(pause(time.Since(start), time.Since(began)), left)); err != nil {
			return err
		}
	}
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
