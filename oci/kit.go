package oci

import (
	"os"
	"sync"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runc/libcontainer/exeseal"
)

// A Kit is the parts of a pod that can be made before its manifest is read.
// Each is slow for the kernel, and leaves no trace once it is released.
type Kit struct {
	sealedBinary, network func() (*os.File, error)
	mounts                func() ([]*mountinfo.Info, error)
}

// NewKit starts to make them, in the background.
func NewKit() *Kit {
	k := &Kit{
		// An app that reached this file through /proc could otherwise overwrite it.
		// The directory is only a second layer for an overlay.
		sealedBinary: sync.OnceValues(func() (*os.File, error) { return exeseal.CloneSelfExe("/dev") }),
		network:      sync.OnceValues(newNetwork),
		mounts:       sync.OnceValues(func() ([]*mountinfo.Info, error) { return mountinfo.GetMounts(nil) }),
	}
	go func() {
		_, _ = k.mounts()
		_, _ = k.sealedBinary()
		_, _ = k.network()
	}()
	return k
}

// Release may be called more than once. A PID 1 that has started holds its own.
func (k *Kit) Release() {
	for _, await := range []func() (*os.File, error){k.sealedBinary, k.network} {
		if file, err := await(); err == nil {
			_ = file.Close()
		}
	}
}

func inBackground[T any](work func() (T, error)) (await func() (T, error)) {
	await = sync.OnceValues(work)
	go func() { _, _ = await() }()
	return await
}
