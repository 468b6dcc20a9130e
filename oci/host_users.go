package oci

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/thread"
	"podinit/oci/internal/users"
)

// This file makes the user namespace of a pod with hostUsers: false. It owns the pod's network namespace,
// which is how PID 1 finds it.

const (
	// idsPerPod is as many as a Kubernetes pod gets.
	idsPerPod = 1 << 16
	// The pods' ranges lie above those of useradd, the kubelet and systemd-nspawn, and below podman's.
	firstPodID, podRanges = 0x7000_0000, 4094
	// rangeLocks has a byte for each range. The pod that has the range holds a lock on that, so a range is free
	// again however its pod ends, and no two state roots can hand out the same one.
	rangeLocks = "/run/podinit-id-ranges.lock"
)

// Users are a pod's own ids. They are zero for a pod that has the host's.
type Users struct {
	// FirstID is the host's id for the pod's user and group 0.
	FirstID uint32
	// Lock is PID 1's descriptor for the range.
	Lock int
}

// maps returns nil for the host's ids.
func (u Users) maps() *runspec.IDMaps {
	if u.FirstID == 0 {
		return nil
	}
	ranges := []specs.LinuxIDMapping{{HostID: u.FirstID, Size: idsPerPod}}
	return &runspec.IDMaps{Users: ranges, Groups: ranges}
}

// checkOwnUsers refuses hostUsers: false where it cannot be had.
func checkOwnUsers(pod *manifest.Pod, engine Engine) error {
	var problem string
	switch {
	case !pod.HasOwnUsers():
		return nil
	case rootless():
		problem = "needs the real root, who has ids to spare; without root, every pod is in your user namespace"
	case engine != Fast:
		problem = "needs --engine fast"
	case pod.HostNetwork:
		problem = "needs a network of the pod's own, and not the host's"
	default:
		return nil
	}
	return errors.New("hostUsers: false " + problem)
}

// A mappedNetwork is a network namespace that belongs to a new user namespace.
type mappedNetwork struct {
	once          sync.Once
	firstID       uint32
	lock, network *os.File
	err           error
}

// open makes the namespaces at its first call.
func (m *mappedNetwork) open() (*os.File, error) {
	m.once.Do(func() {
		if m.firstID, m.lock, m.err = takeRange(); m.err != nil {
			return
		}
		owner, err := users.New(Users{FirstID: m.firstID}.maps())
		if m.err = err; err == nil {
			defer owner.Close()
			m.network, m.err = newNetworkBy(owner.Unshare)
		}
	})
	return m.network, m.err
}

// release may be called on nil, and more than once.
func (m *mappedNetwork) release() {
	if m != nil {
		_, _ = m.lock.Close(), m.network.Close()
	}
}

// takeRange finds ids that no pod has. It starts at random, so that a range is seldom used again soon.
func takeRange() (firstID uint32, lock *os.File, err error) {
	if err := os.MkdirAll(path.Dir(rangeLocks), 0o755); err != nil {
		return 0, nil, err
	}
	if lock, err = os.OpenFile(rangeLocks, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return 0, nil, err
	}
	start := rand.N(podRanges)
	for i := range podRanges {
		index := (start + i) % podRanges
		wanted := &unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(index), Len: 1}
		if unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, wanted) == nil {
			return firstPodID + uint32(index)*idsPerPod, lock, nil
		}
	}
	return 0, nil, errors.Join(fmt.Errorf("hostUsers: false: all %d ranges of ids are in use", podRanges), lock.Close())
}

// WithFileIDs calls work so that the files which it makes belong to the host's user and group firstID, unless
// that is 0. The host's root cannot make a file in a mount whose ids are mapped.
func WithFileIDs(firstID uint32, work func() error) error {
	if firstID == 0 {
		return work()
	}
	return thread.OnOwn(func() error {
		if err := (&users.Namespace{IDs: Users{FirstID: firstID}.maps()}).OwnNewFiles(); err != nil {
			return err
		}
		return work()
	})
}
