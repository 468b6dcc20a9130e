package commands

import "podinit/stage0/network"

// joinerFunc is the type of stage0.Request's Joiner.
type joinerFunc = func(root string, warn func(error)) network.Joiner

// Networks is what the full program's Workloads know besides.
type Networks interface {
	// Joiner returns what puts a lone pod of the state root on its namespace's network.
	Joiner(root string, warn func(error)) network.Joiner
}

// joiner is nil in the core, which hands such a pod over.
func (s *Session) joiner() joinerFunc {
	if networks, isFull := s.program.Workloads.(Networks); isFull {
		return networks.Joiner
	}
	return nil
}
