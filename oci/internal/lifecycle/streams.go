package lifecycle

import (
	"errors"
	"os"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/task"
)

// Streams are the descriptors that a new process gets.
type Streams struct {
	// Stdio is unused if the process asks for a terminal.
	Stdio [3]*os.File
	// Terminal is given that terminal's master, which it must close.
	Terminal func(master *os.File) error
	// Extra become descriptors 3, 4 and so on. The first Listeners of them are
	// announced by systemd's LISTEN_FDS protocol.
	Extra     []*os.File
	Listeners int
}

// ListenerEnv adds the variables that announce the listeners, but for LISTEN_PID.
func (s *Streams) ListenerEnv(env []string) []string {
	if s.Listeners == 0 {
		return env
	}
	return task.WithDefaults([]string{"LISTEN_FDS=" + strconv.Itoa(s.Listeners)}, env...)
}

// NewTerminal returns the terminal that a process asks for, or nil. Once that is open, handOver passes it on.
func (s *Streams) NewTerminal(process *specs.Process) (t *task.Terminal, handOver func() error) {
	if !process.Terminal {
		return nil, func() error { return nil }
	}
	var master *os.File
	t = &task.Terminal{Opened: func(opened *os.File) { master = opened }}
	if size := process.ConsoleSize; size != nil {
		t.Rows, t.Columns = uint16(size.Height), uint16(size.Width)
	}
	return t, func() error {
		if master == nil {
			return errors.New("the process opened no terminal")
		}
		return s.Terminal(master)
	}
}
