package activator

import (
	"context"
	"time"
)

// SetShared says whether another process also sends requests to the instances, as during a handover.
func (d *Dispatcher) SetShared(shared bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.obey(d.policy.SetShared(time.Now(), shared))
}

// Retire leaves the port to a successor. Each further answer ends its connection, so that no request crosses a
// close, and a connection that is still idle after the timeout is closed. It returns when no request is left.
func (s *Server) Retire(timeout time.Duration) {
	s.retired.Store(true)
	_ = s.listener.Close()
	time.Sleep(timeout)
	s.shutDown(context.Background())
	// Shutdown does not wait for a connection that has been upgraded.
	s.requests.Wait()
}
