package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/opencontainers/cgroups/fs2"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/seccomp"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

// A fastCreation builds a bundle's container on a thread that is then thrown away.
type fastCreation struct {
	*creation
	container *Container
	launch    *launch
	files     *mount.Container
	// awaitCgroup returns once it exists and has its limits.
	awaitCgroup func() (cgroup.Group, error)
	child       *spawn.Child
}

func (c *Container) createFast(b *creation, commit func(pid int) error) error {
	f := &fastCreation{creation: b, container: c}
	f.launch = newLaunch(b.process, b.options.Streams)
	f.launch.Filter, f.launch.KeepKeyring = b.filter, b.config.NoNewKeyring
	defer f.launch.release()
	// The cgroup and the mounts wait on different kernel locks, so make both at once.
	f.awaitCgroup = thread.InBackground(func() (cgroup.Group, error) { return b.group, b.makeCgroup() })
	err := thread.OnOwn(f.build)
	_, _ = f.awaitCgroup()
	if f.child == nil {
		return err
	}
	defer f.child.Close()
	if err == nil {
		err = f.launch.handOver()
	}
	if err == nil {
		err = commit(f.child.Pid)
	}
	if err != nil {
		discard(f.child.Pid)
		return err
	}
	f.child.Resume()
	return nil
}

// build leaves the child confined, and paused just short of its wait for Start.
func (f *fastCreation) build() error {
	if err := f.enterNamespaces(); err != nil {
		return err
	}
	unix.Umask(0)
	f.files = &mount.Container{Config: f.config, Null: "/dev/null", Cgroup: f.visibleCgroup, MountProc: f.fork}
	if err := f.files.TakeRoot(); err != nil {
		return err
	}
	root := f.files.Root
	defer root.Close()
	if err := f.files.Furnish(); err != nil {
		return err
	}
	cwd, err := root.Make(f.process.Cwd, unix.S_IFDIR|0o755)
	if err != nil {
		return fmt.Errorf("process.cwd %s: %w", f.process.Cwd, err)
	}
	cwd.Close()
	if f.child == nil {
		if err := f.fork(); err != nil {
			return err
		}
	}
	stdio, err := f.launch.openStdio(root, true)
	if err != nil {
		return err
	}
	home := f.launch.homeVariable(root)
	if err := f.container.runCreateHooks(f.spec.Hooks, f.child.Pid); err != nil {
		return err
	}
	if err := f.setSysctls(); err != nil {
		return err
	}
	if err := f.files.Seal(); err != nil {
		return err
	}
	if err := f.child.ResumeWith(stdio, home); err != nil {
		return fmt.Errorf("resume the container's process: %w", err)
	}
	if err := findCommand(f.program); err != nil {
		return err
	}
	return f.child.AwaitPause()
}

// enterNamespaces moves this thread to all but the pid and cgroup namespaces, and sets them up.
func (f *fastCreation) enterNamespaces() error {
	flags := 0
	for _, n := range f.config.Namespaces {
		switch {
		case n.Type == configs.NEWPID || n.Type == configs.NEWCGROUP:
		case n.Path == "":
			flags |= n.Syscall()
		default:
			fd, err := f.launch.openNamespace(n)
			if err == nil {
				err = unix.Setns(fd, n.Syscall())
			}
			if err != nil {
				return fmt.Errorf("join the %s namespace %s: %w", configs.NsName(n.Type), n.Path, err)
			}
		}
	}
	if err := unix.Unshare(flags); err != nil {
		return fmt.Errorf("make the container's namespaces: %w", err)
	}
	var faults []error
	if flags&unix.CLONE_NEWNET != 0 {
		faults = append(faults, kernel.RaiseLoopback())
	}
	if name := f.config.Hostname; name != "" {
		faults = append(faults, os.NewSyscallError("hostname", unix.Sethostname([]byte(name))))
	}
	if name := f.config.Domainname; name != "" {
		faults = append(faults, os.NewSyscallError("domainname", unix.Setdomainname([]byte(name))))
	}
	return errors.Join(faults...)
}

// setSysctls follows the hooks, which may make the interfaces that it names.
func (f *fastCreation) setSysctls() error {
	for name, value := range f.config.Sysctl {
		dotted := name
		if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '/' {
			dotted = strings.NewReplacer(".", "/", "/", ".").Replace(name)
		}
		if err := kernel.SetSysctl(manifest.Sysctl{Name: dotted, Value: value}); err != nil {
			return fmt.Errorf("linux.sysctl: set %s to %q: %w", name, value, err)
		}
	}
	return nil
}

// visibleCgroup is the container's own, but all of v2 if it has no namespace to be at the root of.
func (f *fastCreation) visibleCgroup() (cgroup.Group, error) {
	if f.group.OnlyV2() && !f.config.Namespaces.Contains(configs.NEWCGROUP) {
		return cgroup.Group{{Path: fs2.UnifiedMountpoint, V2: true}}, nil
	}
	return f.awaitCgroup()
}

// fork returns once the child has mounted /proc. It then waits for what the
// mounts that follow will give it: its terminal or null device, and its home.
func (f *fastCreation) fork() error {
	l, plan := f.launch, f.launch.plan
	if err := l.begin(); err != nil {
		return err
	}
	namespaces := f.config.Namespaces
	if name := namespaces.PathOf(configs.NEWPID); name != "" {
		fd, err := l.openNamespace(configs.Namespace{Type: configs.NEWPID, Path: name})
		if err != nil {
			return fmt.Errorf("join the pid namespace %s: %w", name, err)
		}
		plan.Call("join the pid namespace "+name, unix.SYS_SETNS, plan.FD(fd), unix.CLONE_NEWPID)
	} else if namespaces.Contains(configs.NEWPID) {
		plan.Namespaces = unix.CLONE_NEWPID
	}
	group, err := f.awaitCgroup()
	if err == nil {
		err = l.split(group)
	}
	if err != nil {
		return err
	}
	if namespaces.Contains(configs.NEWCGROUP) {
		plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	if namespaces.Contains(configs.NEWPID) && mount.ProcOf(f.config) != nil {
		dir, err := mount.ProcByChild(plan, f.files)
		if err != nil {
			return err
		}
		l.hold(int(dir))
	}
	plan.PauseToReceive(l.Stdio, l.lacksHome)

	name := f.container.path(startFIFO)
	if err := unix.Mkfifo(name, 0o600); err != nil {
		return fmt.Errorf("make %s: %w", name, err)
	}
	// As a writer too, it sees no end of file when another writer leaves.
	fifo, err := l.open(name, unix.O_RDWR)
	if err != nil {
		return err
	}
	self := -1
	if f.options.StandIn != nil {
		if self, err = l.self(); err != nil {
			return err
		}
	}
	if err := l.confine(nil, fifo, self); err != nil {
		return err
	}
	plan.Pause()
	plan.AwaitByte(fifo, "exec "+f.process.Args[0])
	if self >= 0 {
		plan.ExecFile(self, f.process.Args, l.env)
	} else {
		plan.Exec(task.Candidates(f.process.Args[0], f.process.Env), f.process.Args, l.env)
	}
	if f.child, err = l.fork(); err != nil {
		return err
	}
	return f.child.AwaitPause()
}

// findCommand fails the creation, as callers expect, where the start could only
// fail. The thread is in the container's root by now.
func findCommand(process *specs.Process) error {
	name, verdict := process.Args[0], unix.ENOENT
	for _, candidate := range task.Candidates(name, process.Env) {
		if !strings.HasPrefix(candidate, "/") {
			candidate = process.Cwd + "/" + candidate
		}
		var stat unix.Stat_t
		switch err := unix.Stat(candidate, &stat); {
		// This thread is not the process that these lead to.
		case mount.Within(candidate, "/proc/self") || mount.Within(candidate, "/dev/fd"):
			return nil
		case err != nil:
		case stat.Mode&unix.S_IFMT == unix.S_IFREG && unix.Access(candidate, unix.X_OK) == nil:
			return nil
		default:
			verdict = unix.EACCES
		}
	}
	return commandError(name, verdict)
}

// commandError has the words from which podman tells 127 and 126.
func commandError(name string, errno unix.Errno) error {
	if errno == unix.ENOENT && !strings.Contains(name, "/") {
		return fmt.Errorf("exec: %q: executable file not found in $PATH", name)
	}
	return fmt.Errorf("exec: %q: %w", name, errno)
}

// startFast returns once the process has executed its program, or has ended.
func (c *Container) startFast() error {
	if err := c.runStartHooks(); err != nil {
		return err
	}
	fifo, err := c.openStartFIFO()
	if err == nil {
		defer func() { _ = unix.Close(fifo) }()
		_, err = unix.Write(fifo, []byte{1})
	}
	if err != nil {
		return fmt.Errorf("the container's process has ended: %w", err)
	}
	awaitEvent(fifo, unix.POLLERR, nil)
	return nil
}

func (c *Container) execFast(spec *specs.Spec, process *specs.Process, streams Streams) (pid int, err error) {
	if obstacle := processObstacle(process); obstacle != "" {
		return 0, fmt.Errorf(
			"%s needs the libcontainer engine, and the fast one made this container; create it with --engine libcontainer",
			obstacle,
		)
	}
	l := newLaunch(process, streams)
	defer l.release()
	l.KeepKeyring = c.record.NoNewKeyring
	if l.Filter, err = seccomp.Compile(spec.Linux.Seccomp); err != nil {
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
	// The go-between gives up the host's root before any process is in the pid namespace.
	const label = "enter the container's namespaces"
	l.plan.Call(
		label,
		unix.SYS_SETNS,
		l.plan.FD(pidfd),
		unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS|unix.CLONE_NEWPID,
	)
	if err := l.split(c.cgroup().Beside(pid)); err != nil {
		return err
	}
	// From inside it, the host's cgroup could not be left.
	l.plan.Call(label, unix.SYS_SETNS, l.plan.FD(pidfd), unix.CLONE_NEWCGROUP)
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
			return errNotRunning
		} else if err != nil {
			return fmt.Errorf("enter the container's mount namespace: %w", err)
		}
		root, err = mount.Open("/")
		return err
	})
	return root, err
}
