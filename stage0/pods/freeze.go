package pods

import (
	"context"
	"errors"
	"fmt"

	"podinit/internal/control"
)

// Freeze keeps the pod's apps frozen until ctx ends, or until the pod needs
// them: to stop, for one. It returns once they run again.
func (d *Dialer) Freeze(ctx context.Context) error {
	pod := d.pod
	client, err := pod.client(dialTimeout)
	if err != nil {
		return err
	}
	response, err := client.OpenOnce(control.Request{Route: "POST /v1/freeze"})
	if errors.Is(err, control.ErrCutShort) {
		return fmt.Errorf("pod %s %w", pod.Name, errEnded)
	}
	if err != nil {
		return pod.explain(err, 0)
	}
	defer response.Close()
	// PID 1 takes the end of the request as the order to thaw, and ends its answer when it has.
	stop := context.AfterFunc(ctx, func() { _ = response.Conn.CloseWrite() })
	defer stop()
	_, _ = response.ReadBody()
	return nil
}
