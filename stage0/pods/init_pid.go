package pods

import (
	"fmt"

	"podinit/internal/control"
	"podinit/internal/lock"
)

// FindInit returns the host's pid for the PID 1 of a pod that has begun.
func (p *Pod) FindInit() (int, error) {
	client, err := p.client(0)
	if err != nil {
		return 0, err
	}
	conn, err := client.Dial()
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	peer := control.Peer(conn)
	if peer == nil || peer.Pid == 0 {
		return 0, fmt.Errorf("pod %s has its PID 1 in another pid namespace", p.Name)
	}
	return int(peer.Pid), nil
}

// Holders lists the processes that hold what the pod was given: its PID 1, or before it has begun, its launcher too.
func (p *Pod) Holders() []int {
	if pid, err := p.FindInit(); err == nil {
		return []int{pid}
	}
	return lock.Holders(p.File(stateFile))
}
