// Package retry waits for devices, which the kernel finds in the background.
package retry

import (
	"context"
	"fmt"
	"time"
)

const interval = 10 * time.Millisecond

// Until calls try until it succeeds or the context ends. It calls it at least once.
func Until(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; %w", err, context.Cause(ctx))
		case <-time.After(interval):
		}
	}
}
