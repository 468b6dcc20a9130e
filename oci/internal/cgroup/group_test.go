package cgroup

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Cgroup v1 answers EINTR to a memory limit if a signal is pending, and the Go runtime sends itself SIGURG.
func TestASignalDoesNotFailAWrite(t *testing.T) {
	mounts, mountsErr := mountinfo.GetMounts(nil)
	memberships, err := ownMemberships()
	if err != nil || mountsErr != nil {
		t.Fatal(err, mountsErr)
	}
	var group Group
	for _, m := range memberships {
		if (Group{m.Dir}).Has(Memory) && m.locate(mounts, m.name) != "" && m.writable() {
			group = Group{m.Dir}.Child("podinit-test-" + strconv.Itoa(os.Getpid()))
		}
	}
	if group == nil {
		t.Skip("this host has no v1 memory hierarchy that may be written")
	}
	if err := group.Create(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = group.Remove() }()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var done atomic.Bool
	var signalling sync.WaitGroup
	writer := unix.Gettid()
	signalling.Go(func() {
		for !done.Load() {
			_ = unix.Tgkill(os.Getpid(), writer, unix.SIGURG)
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 10_000}, nil)
		}
	})
	defer signalling.Wait()
	defer done.Store(true)
	for i := range 30_000 {
		if err := group[0].write("memory.limit_in_bytes", strconv.Itoa(64<<20+i<<12)); err != nil {
			t.Fatal(err)
		}
	}
}
