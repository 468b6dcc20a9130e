package fullcommands

import (
	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/stage0/network"
)

var _ commands.Networks = Workloads{}

// Joiner returns what puts a lone pod of the state root on its namespace's network.
func (Workloads) Joiner(root string, warn func(error)) network.Joiner {
	return controller.Joiner(root, warn)
}
