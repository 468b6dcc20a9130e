package e2e

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func TestAMissingSyscallIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name           string
		number         uint32
		errno          unix.Errno
		pod, plainApps bool
	}{
		{"mount_setattr", unix.SYS_MOUNT_SETATTR, unix.ENOSYS, false, true},
		{"mount_setattr", unix.SYS_MOUNT_SETATTR, unix.EPERM, false, true},
		{"openat2", unix.SYS_OPENAT2, unix.ENOSYS, false, true},
		{"open_tree", unix.SYS_OPEN_TREE, unix.ENOSYS, false, true},
		{"move_mount", unix.SYS_MOVE_MOUNT, unix.ENOSYS, false, true},
		{"close_range", unix.SYS_CLOSE_RANGE, unix.EPERM, false, false},
		{"close_range", unix.SYS_CLOSE_RANGE, unix.EINVAL, false, false},
		{"pidfd_open", unix.SYS_PIDFD_OPEN, unix.ENOSYS, false, false},
		{"pidfd_send_signal", unix.SYS_PIDFD_SEND_SIGNAL, unix.ENOSYS, false, false},
		{"clone3", unix.SYS_CLONE3, unix.ENOSYS, true, true},
	} {
		t.Run(fmt.Sprint(c.name, "-", unix.ErrnoName(c.errno)), func(t *testing.T) {
			t.Parallel()
			podtest.BlockSyscall(t, c.number, c.errno)
			check := func(p *podtest.Pod, runs bool, linux string) {
				p.Start()
				if runs {
					p.Equal(p.Ends(0).Stdout(), "ran\n")
				} else {
					p.Ends(125).Contains(p.Stderr(), "lacks "+c.name+";", "needs Linux "+linux)
				}
			}
			check(podtest.New(t, `apps: [{<<: *app, name: a, command: [echo, ran]}]`), c.pod, "5.12")
			p := podtest.New(t, `apps: [{name: a, command: [echo, ran]}]`, "--isolation=none")
			check(p, c.plainApps, "5.11")
			p.Equal(p.Do(0, "run", "--", "echo", "ran"), "ran\n")
		})
	}
}

func TestACommandGetsSignalsWithoutPidfds(t *testing.T) {
	t.Parallel()
	for name, number := range map[string]uint32{"pidfd_open": unix.SYS_PIDFD_OPEN, "pidfd_send_signal": unix.SYS_PIDFD_SEND_SIGNAL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			podtest.BlockSyscall(t, number, unix.EPERM)
			p := podtest.New(t, "")
			p.Cmd.Args = []string{"podinit", "run", "--root", "state", "--", "sh", "-c", "touch up; exec sleep 999"}
			p.Start().AwaitFile("up")
			// This thread lacks the syscall too, and os.Process would use it.
			p.Must(unix.Kill(p.Cmd.Process.Pid, unix.SIGTERM))
			p.Equal(fmt.Sprint(p.Wait()), "143")
		})
	}
}
