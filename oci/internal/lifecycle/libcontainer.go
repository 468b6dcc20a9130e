package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
)

// This file is what the core does by itself for a container that libcontainer made. A
// hand-over is a second boot, which would make each such verb slower than the work that it does.

// execFIFO is there for as long as libcontainer's init waits for Start. The init blocks in
// opening it, writes a byte, and closes it.
func (c *Container) execFIFO() string {
	return filepath.Join(c.dir, libcontainerDir, c.record.ID, "exec.fifo")
}

// startLibcontainer releases libcontainer's init, and returns once that has gone on or has ended.
func (c *Container) startLibcontainer() error {
	process, err := c.openProcess()
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(process) }()
	fifo, err := unix.Open(c.execFIFO(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", c.execFIFO(), err)
	}
	defer func() { _ = unix.Close(fifo) }()
	// The FIFO reports only its writer's leaving, which needs no asking.
	awaited := []unix.PollFd{{Fd: int32(fifo)}, {Fd: int32(process), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(awaited, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if count, _ := unix.Read(fifo, make([]byte, 1)); count != 1 {
		return errors.New("the container's process has ended")
	}
	return os.Remove(c.execFIFO())
}

// hasForeignParts reports whether the container has what only the Library can remove: a
// unit of systemd's, or an Intel RDT group.
func (c *Container) hasForeignParts() bool {
	if c.record.Engine != runspec.Libcontainer {
		// systemd forgets the fast engine's unit as it removes the cgroup.
		return c.record.SystemdCgroup && len(c.cgroup()) > 0
	}
	if c.record.SystemdCgroup {
		return true
	}
	// Without its config, the creation had made nothing.
	spec, err := c.Spec()
	return err == nil && spec.Linux.IntelRdt != nil
}

// requireRemover returns a NeedsLibraryError if this program cannot remove all of the container.
func (c *Container) requireRemover() error {
	if c.runtime.Library == nil && c.hasForeignParts() {
		return &NeedsLibraryError{"deleting a container with a systemd unit or an Intel RDT group"}
	}
	return nil
}
