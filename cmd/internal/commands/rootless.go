package commands

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"podinit/internal/rootless"
)

// prepareHost comes before a pod with namespaces is run, and may execute podinit again.
func prepareHost(c *cli.Context) error {
	prepare := takeScope
	if rootless.Begun() {
		prepare = takeKeptConfig
	}
	if err := prepare(c); err != nil {
		return err
	}
	return becomeOwner(c)
}

// becomeOwner gives an ordinary user the power over all ids that pods' files may have.
func becomeOwner(c *cli.Context) error {
	// Once it is root of a namespace, podinit would look where root keeps its state.
	if !rootless.Begun() && os.Geteuid() != 0 {
		if err := os.Setenv(rootVariable, stateRoot(c)); err != nil {
			return fmt.Errorf("--root: %w", err)
		}
	}
	return rootless.Enter()
}

// deleting is for a command that deletes pods' files. Where there can be no
// user namespace, no file can have come from one.
func deleting(command *cli.Command) *cli.Command {
	action := command.Action
	command.Action = func(c *cli.Context) error {
		_ = becomeOwner(c)
		return action(c)
	}
	return command
}
