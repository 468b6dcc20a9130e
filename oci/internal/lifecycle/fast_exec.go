package lifecycle

import (
	"errors"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/seccomp"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
	"podinit/oci/internal/users"
)

// execFast starts another process in a container that the fast engine made.
func (c *Container) execFast(spec *specs.Spec, process *specs.Process, streams Streams) (pid int, err error) {
	if obstacle := runspec.ProcessObstacle(process); obstacle != "" {
		return 0, fmt.Errorf("%s needs the libcontainer engine, and the fast one made this container; "+
			"create it with --engine libcontainer", obstacle)
	}
	l := newLaunch(process, streams)
	defer l.release()
	l.KeepKeyring = c.record.NoNewKeyring
	if c.origin != nil {
		l.Filter = c.origin.plan.filter
	} else if l.Filter, err = seccomp.Compile(spec.Linux.Seccomp); err != nil {
		return 0, err
	}
	leader, err := c.openProcess()
	if err != nil {
		return 0, err
	}
	if err := c.enter(l, c.record.Pid, l.hold(leader)); err != nil {
		return 0, err
	}
	if err := l.confine(process.ExecCPUAffinity); err != nil {
		return 0, err
	}
	l.plan.Exec(task.Candidates(process.Args[0], process.Env), process.Args, l.env)
	return l.run()
}

// enter begins a launch into the cgroup and namespaces of a process, given by pid and pidfd.
func (c *Container) enter(l *launch, pid, pidfd int) error {
	root, err := namespaceRoot(pidfd)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := l.begin(); err != nil {
		return err
	}
	if c.record.OwnUsers {
		if l.ids, err = users.IDsOf(pid); err != nil {
			return ErrNotRunning
		}
		if err := checkMapped(l.ids, &l.Process.User); err != nil {
			return err
		}
	}
	if l.Stdio, err = l.openStdio(root, false); err != nil {
		return err
	}
	if l.lacksHome {
		l.env = append(l.env, l.homeVariable(root))
	}
	if affinity := l.Process.ExecCPUAffinity; affinity != nil && affinity.Initial != "" {
		if err := setAffinity(l.plan, affinity.Initial); err != nil {
			return err
		}
	}
	// The intermediate process gives up the host's root before any process is in the pid namespace.
	const label = "enter the container's namespaces"
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWPID
	l.plan.Call(label, unix.SYS_SETNS, l.plan.FD(pidfd), namespaces)
	if err := l.split(c.cgroup().Beside(pid)); err != nil {
		return err
	}
	// From inside it, the host's cgroup could not be left.
	l.plan.Call(label, unix.SYS_SETNS, l.plan.FD(pidfd), unix.CLONE_NEWCGROUP)
	if c.record.OwnUsers {
		task.EnterUsers(l.plan, pidfd, l.Process.Rlimits)
		task.BecomeRoot(l.plan)
	}
	return nil
}

// namespaceRoot opens the root that a process gets by joining another's mount
// namespace. That other's own root may be a jail inside it, as haproxy's is.
func namespaceRoot(pidfd int) (root mount.Handle, err error) {
	err = thread.OnOwn(func() (err error) {
		if err = unix.Unshare(unix.CLONE_FS); err == nil {
			err = unix.Setns(pidfd, unix.CLONE_NEWNS)
		}
		if errors.Is(err, unix.ESRCH) {
			return ErrNotRunning
		} else if err != nil {
			return fmt.Errorf("enter the container's mount namespace: %w", err)
		}
		root, err = mount.Open("/")
		return err
	})
	return root, err
}
