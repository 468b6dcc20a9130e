package oci

import (
	"os"
	"slices"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/seal"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/thread"
)

// PreallocCache makes the preallocs of a process that runs many pods. They share one sealed binary, which
// saves each pod a mount and the wait for its removal.
type PreallocCache struct {
	slack   sync.Once
	sealing sync.Mutex
	sealed  *os.File
	mounts  mountTable
	filters defaultFilters
}

// New returns a Prealloc for one more pod. That gets a network namespace of its own, unless one is given.
func (c *PreallocCache) New(network *os.File) *Prealloc {
	openNetwork := newNetwork
	if network != nil {
		openNetwork = func() (*os.File, error) { return duplicate(network) }
	}
	spawn.MarkDontFork()
	c.slack.Do(spawn.WidenSlack)
	return &Prealloc{
		sealedBinary: sync.OnceValues(c.copyOfSealed),
		network:      thread.InBackground(openNetwork),
		mounts:       c.mounts.read,
		filters:      &c.filters,
	}
}

func (c *PreallocCache) copyOfSealed() (*os.File, error) {
	c.sealing.Lock()
	defer c.sealing.Unlock()
	if c.sealed == nil {
		sealed, err := seal.Self()
		if err != nil {
			return nil, err
		}
		c.sealed = sealed
	}
	return duplicate(c.sealed)
}

func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// A mountTable is read again only when it has changed.
type mountTable struct {
	mu sync.Mutex
	// watch is open on the table if mounts is set. The kernel marks it at each change.
	watch  int
	mounts []*mountinfo.Info
}

// read returns a copy of the table as it is now.
func (t *mountTable) read() (mounts []*mountinfo.Info, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mounts != nil {
		changes, err := unix.Poll([]unix.PollFd{{Fd: int32(t.watch), Events: unix.POLLPRI}}, 0)
		if changes == 0 && err == nil {
			return slices.Clone(t.mounts), nil
		}
		_ = unix.Close(t.watch)
		t.mounts = nil
	}
	if t.watch, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	t.mounts, err = mountinfo.GetMounts(nil)
	if t.mounts == nil {
		_ = unix.Close(t.watch)
	}
	return slices.Clone(t.mounts), err
}
