package pods

import "podinit/internal/lock"

// Holders lists the processes that hold what the pod was given: its PID 1, or before it has begun, its launcher too.
func (p *Pod) Holders() []int {
	if pid := p.InitPid(); pid != 0 {
		return []int{pid}
	}
	return lock.Holders(p.File(stateFile))
}
