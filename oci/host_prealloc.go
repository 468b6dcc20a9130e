package oci

import (
	"os"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/seal"
	"podinit/oci/internal/spawn"
)

// A Prealloc is the parts of a pod that can be made before its manifest is read.
// Each is slow for the kernel, and leaves no trace once it is released.
type Prealloc struct {
	sealedBinary, network func() (*os.File, error)
	mounts                func() ([]*mountinfo.Info, error)
	filters               *defaultFilters
	// mapped takes the place of network for a pod that has its own users. Inspect sets it.
	mapped *mappedNetwork
}

// NewPrealloc starts to make them, in the background.
func NewPrealloc() *Prealloc {
	p := &Prealloc{
		sealedBinary: sync.OnceValues(seal.Self),
		network:      sync.OnceValues(newNetwork),
		mounts:       sync.OnceValues(func() ([]*mountinfo.Info, error) { return mountinfo.GetMounts(nil) }),
		filters:      &defaultFilters{},
	}
	go func() {
		_, _ = p.mounts()
		_, _ = p.network()
		_, _ = p.sealedBinary()
		spawn.MarkDontFork()
	}()
	return p
}

// Network opens the pod's network namespace, which outlives Release.
func (p *Prealloc) Network() (*os.File, error) {
	own, err := p.podNetwork()
	if err != nil {
		return nil, explainNamespaceError(err)
	}
	fd, err := unix.FcntlInt(own.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), own.Name()), nil
}

func (p *Prealloc) podNetwork() (*os.File, error) {
	if p.mapped != nil {
		return p.mapped.open()
	}
	return p.network()
}

// Release closes what p has made, and may be called more than once. A PID 1 that has started holds its
// own.
func (p *Prealloc) Release() {
	p.mapped.release()
	for _, await := range []func() (*os.File, error){p.sealedBinary, p.network} {
		if file, err := await(); err == nil {
			_ = file.Close()
		}
	}
}
