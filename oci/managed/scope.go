package managed

import (
	"sync/atomic"

	"podinit/oci/internal/cgroup"
)

// A scopeWatch notes the OOM kills of one run as they happen. systemd removes a scope as soon as it is
// empty, so by the time of the run's exit its counters may have gone. Its methods may be called on nil.
type scopeWatch struct {
	kills atomic.Int64
	stop  func()
}

// watchScope returns nil on cgroup v1, whose notice of an OOM is the same as that of a removal.
func watchScope(group cgroup.Group) *scopeWatch {
	if !group.OnlyV2() {
		return nil
	}
	w := &scopeWatch{}
	var err error
	if w.stop, err = group.WatchOOM(func() { w.kills.Add(1) }); err != nil {
		return nil
	}
	return w
}

func (w *scopeWatch) oomKills() int {
	if w == nil {
		return 0
	}
	return int(w.kills.Load())
}

func (w *scopeWatch) close() {
	if w != nil {
		w.stop()
	}
}
