package bed

import (
	"context"
	"fmt"
	"time"
)

const pollInterval = 50 * time.Millisecond

// Until polls check until it returns nil. On a timeout the error carries check's last complaint.
func Until(ctx context.Context, timeout time.Duration, check func() error) error {
	return poll(ctx, timeout, check, func(_, _ time.Duration) time.Duration { return pollInterval })
}

// UntilWithBackOff is Until for a wait whose length nobody measures. It leaves the processor to the programs that it
// waits for: a check that asks a server is repeated less often as the wait goes on, and one that runs a command from
// the start. A check that only reads memory is repeated as often as by Until.
func UntilWithBackOff(ctx context.Context, timeout time.Duration, check func() error) error {
	return poll(ctx, timeout, check, func(waited, checkTook time.Duration) time.Duration {
		const longest = 400 * time.Millisecond
		// A pause adds about a quarter to the wait at most, and leaves the processor free three quarters of the time.
		pause := max(waited/4, 3*checkTook)
		// A check that costs next to nothing gains nothing from a long pause.
		pause = min(pause, 200*checkTook, longest)
		return max(pause, pollInterval)
	})
}

func poll(ctx context.Context, timeout time.Duration, check func() error,
	pause func(waited, checkTook time.Duration) time.Duration,
) error {
	for start := time.Now(); ; {
		checkBegan := time.Now()
		complaint := check()
		if complaint == nil {
			return nil
		}
		if time.Since(start) > timeout {
			return fmt.Errorf("after %s: %w", timeout, complaint)
		}
		if err := Sleep(ctx, pause(time.Since(start), time.Since(checkBegan))); err != nil {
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
