package unisolated

import (
	"os"

	"podinit/internal/envfile"
)

// ReadEnvFile reads a file as podinit's own user.
func (*App) ReadEnvFile(name string) ([]byte, error) { return envfile.ReadFile(name) }

// Inherited finds a variable of podinit's environment, which the app inherits.
func (*App) Inherited(name string) (value string, set bool) { return os.LookupEnv(name) }

// HasProcesses reports whether any process of the app is alive.
func (a *App) HasProcesses() bool { return len(a.members()) > 0 }
