package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
	"podinit/oci/internal/users"
)

// A fastCreation builds a bundle's container on a thread that is then thrown away.
type fastCreation struct {
	*Creation
	plan      *Plan
	container *Container
	// setLimits writes the limits to the cgroup, once that exists.
	setLimits func() error

	launch *launch
	files  *mount.Container
	// awaitCgroup returns once the cgroup exists and has its limits.
	awaitCgroup func() (cgroup.Group, error)
	child       *spawn.Child
	// users is nil unless the container has a user namespace.
	users *users.Namespace
	// placeholder keeps a unit of systemd's alive until the child is in it.
	placeholder *spawn.Child
}

// prepareFast makes the checks that libcontainer would, and returns the fast engine's builder.
func (c *Container) prepareFast(p *Plan, creation *Creation) (builder, error) {
	for _, m := range creation.Spec.Mounts {
		if !path.IsAbs(m.Destination) {
			c.runtime.Reporter.Warnf("mount destination %s is not absolute, and is taken to start at /", m.Destination)
		}
	}
	if creation.StandIn != nil {
		// The plan did not know of its scratch directory.
		if obstacle := creation.Config.MountObstacle(); obstacle != "" {
			return nil, fmt.Errorf("the fast engine cannot supervise a container with %s", obstacle)
		}
	}
	if err := runspec.Check(creation.Spec); err != nil {
		return nil, err
	}
	if label := creation.Config.MountLabel; label != "" && !task.HasSELinux() {
		return nil, fmt.Errorf("linux.mountLabel is %q, and this host has no SELinux policy", label)
	}
	f := &fastCreation{Creation: creation, plan: p, container: c}
	if p.unit != nil {
		c.record.Cgroup = p.unit.Cgroup
		return f.create, nil
	}
	c.record.Cgroup = p.group.Paths()
	if p.rareLimits == "" {
		f.setLimits = func() error { return p.group.Set(p.limits) }
		return f.create, nil
	}
	c.runtime.Reporter.Debugf("limits: by runc's cgroup manager, for %s", p.rareLimits)
	var err error
	f.setLimits, err = c.runtime.Library.PrepareLimits(c.Handle(), p.limits)
	return f.create, err
}

func (f *fastCreation) makeCgroup() (cgroup.Group, error) {
	if f.plan.keepsCgroup {
		return f.plan.group, nil
	}
	if f.plan.unit != nil {
		return f.plan.group, f.startUnit()
	}
	err := f.plan.group.CreateAll(f.plan.limits)
	if err == nil {
		err = f.setLimits()
	}
	if err != nil {
		return nil, fmt.Errorf("linux.resources: %w", err)
	}
	return f.plan.group, nil
}

// create is the fast engine's builder.
func (f *fastCreation) create(commit func(pid int) error) (err error) {
	f.launch = newLaunch(f.Spec.Process, f.Streams)
	f.launch.Filter = f.plan.filter
	f.launch.KeepKeyring = f.NoNewKeyring
	defer f.launch.release()
	if f.users, err = f.openUsers(); err != nil {
		return err
	} else if f.users != nil {
		defer f.users.Close()
		f.launch.ids = f.users.IDs
	}
	// The cgroup and the mounts wait on different kernel locks, so make both at once.
	f.awaitCgroup = thread.InBackground(f.makeCgroup)
	err = thread.OnOwn(f.build)
	_, _ = f.awaitCgroup()
	f.dropPlaceholder()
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
		spawn.Discard(f.child.Pid)
		return err
	}
	f.child.Resume()
	return nil
}

// build makes the namespaces and the mounts, runs the hooks, and forks. It leaves the child confined, and
// paused just short of its wait for Start.
func (f *fastCreation) build() error {
	if err := f.enterNamespaces(); err != nil {
		return err
	}
	unix.Umask(0)
	f.files = &mount.Container{Config: f.Config, Null: "/dev/null", Cgroup: f.visibleCgroup, MountProc: f.fork}
	if f.users != nil {
		f.files.IDs, f.files.UserNamespace, f.files.ConfinedToIDs = f.users.IDs, f.users.FD, true
	}
	if err := f.users.OwnNewFiles(); err != nil {
		return err
	}
	if err := f.files.TakeRoot(); err != nil {
		return err
	}
	root := f.files.Root
	defer root.Close()
	if err := f.files.Mount(f.Config.Mounts); err != nil {
		return err
	}
	cwd, err := f.files.Make(f.Spec.Process.Cwd, unix.S_IFDIR|0o755)
	if err != nil {
		return fmt.Errorf("process.cwd %s: %w", f.Spec.Process.Cwd, err)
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
	if err := f.container.runCreateHooks(f.Spec.Hooks, f.child.Pid); err != nil {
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

// enterNamespaces moves this thread to all but the pid, cgroup and user namespaces, and sets them up.
func (f *fastCreation) enterNamespaces() error {
	flags := 0
	for _, n := range f.Config.Namespaces {
		switch {
		case n.Type == specs.PIDNamespace || n.Type == specs.CgroupNamespace || n.Type == specs.UserNamespace:
		case n.Path == "":
			flags |= runspec.CloneFlag(n.Type)
		default:
			fd, err := f.launch.openNamespace(n)
			if err == nil {
				err = unix.Setns(fd, runspec.CloneFlag(n.Type))
			}
			if err != nil {
				return fmt.Errorf("join the %s namespace %s: %w", n.Type, n.Path, err)
			}
		}
	}
	unshare := unix.Unshare
	if f.users != nil {
		unshare = f.users.Unshare
	}
	if err := unshare(flags); err != nil {
		return fmt.Errorf("make the container's namespaces: %w", err)
	}
	var errs []error
	if flags&unix.CLONE_NEWNET != 0 {
		errs = append(errs, kernel.RaiseLoopback())
	}
	if name := f.Spec.Hostname; name != "" {
		errs = append(errs, os.NewSyscallError("hostname", unix.Sethostname([]byte(name))))
	}
	if name := f.Spec.Domainname; name != "" {
		errs = append(errs, os.NewSyscallError("domainname", unix.Setdomainname([]byte(name))))
	}
	return errors.Join(errs...)
}

// setSysctls applies linux.sysctl. It follows the hooks, which may make the interfaces that the settings
// name.
func (f *fastCreation) setSysctls() error {
	fromInside := map[string]string{}
	for name, value := range f.Spec.Linux.Sysctl {
		dotted := runspec.DottedSysctl(name)
		// Only the host's root may write the files of a UTS namespace.
		if f.users != nil && dotted != "kernel.domainname" {
			fromInside[kernel.SysctlFile(dotted)] = value
		} else if err := kernel.SetSysctl(dotted, value); err != nil {
			return fmt.Errorf("linux.sysctl: set %s to %q: %w", name, value, err)
		}
	}
	if len(fromInside) == 0 {
		return nil
	}
	if err := f.users.WriteFiles(fromInside); err != nil {
		return fmt.Errorf("linux.sysctl: %w", err)
	}
	return nil
}

// visibleCgroup is the container's own, but all of v2 if it has no namespace to be at the root of.
func (f *fastCreation) visibleCgroup() (cgroup.Group, error) {
	if f.plan.group.OnlyV2() && !f.Config.Namespaces.Has(specs.CgroupNamespace) {
		return cgroup.Group{{Path: cgroup.Root, V2: true}}, nil
	}
	return f.awaitCgroup()
}

// fork starts the container's process, and returns once that has mounted /proc. The child then waits for
// what the mounts that follow will give it: its terminal or null device, and its home.
func (f *fastCreation) fork() error {
	l, plan := f.launch, f.launch.plan
	if err := l.begin(); err != nil {
		return err
	}
	namespaces := f.Config.Namespaces
	if name := namespaces.PathOf(specs.PIDNamespace); name != "" {
		fd, err := l.openNamespace(specs.LinuxNamespace{Type: specs.PIDNamespace, Path: name})
		if err != nil {
			return fmt.Errorf("join the pid namespace %s: %w", name, err)
		}
		plan.Call("join the pid namespace "+name, unix.SYS_SETNS, plan.FD(fd), unix.CLONE_NEWPID)
	} else if namespaces.Has(specs.PIDNamespace) {
		plan.Namespaces = unix.CLONE_NEWPID
	}
	if f.users != nil {
		// A new pid namespace belongs to the user namespace of whoever forks into it.
		task.EnterUsers(plan, f.users.FD, l.Process.Rlimits)
	}
	group, err := f.awaitCgroup()
	if err == nil {
		err = l.split(group)
	}
	if err != nil {
		return err
	}
	if f.users != nil {
		task.BecomeRoot(plan)
	}
	if namespaces.Has(specs.CgroupNamespace) {
		plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	if namespaces.Has(specs.PIDNamespace) && mount.ProcOf(f.Config) != nil {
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
	if f.users != nil {
		if err := unix.Fchown(fifo, 0, 0); err != nil {
			return fmt.Errorf("take %s back from the container's root: %w", name, err)
		}
	}
	self := -1
	if f.StandIn != nil {
		if self, err = l.self(); err != nil {
			return err
		}
	}
	if err := l.confine(nil, fifo, self); err != nil {
		return err
	}
	plan.Pause()
	plan.AwaitByte(fifo, "exec "+f.Spec.Process.Args[0], f.FailsAsRunc)
	if self >= 0 {
		plan.ExecFile(self, f.Spec.Process.Args, l.env)
	} else {
		plan.Exec(task.Candidates(f.Spec.Process.Args[0], f.Spec.Process.Env), f.Spec.Process.Args, l.env)
	}
	if f.child, err = l.fork(); err != nil {
		return err
	}
	if err := f.child.AwaitPause(); err != nil || f.plan.unit == nil {
		return err
	}
	// The placeholder would count against a limit on pids. The libraries expect the host's namespaces.
	f.dropPlaceholder()
	if err := thread.OnOwn(f.plan.unit.SetLimits); err != nil {
		return fmt.Errorf("linux.resources: %w", err)
	}
	return nil
}

// findCommand looks for the process's program, so that the creation fails, as callers expect, where the
// start could only fail. The thread is in the container's root by now.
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

// commandError says that a program cannot be run, in the words from which podman tells 127 and 126.
func commandError(name string, errno unix.Errno) error {
	if errno == unix.ENOENT && !strings.Contains(name, "/") {
		return fmt.Errorf("exec: %q: executable file not found in $PATH", name)
	}
	return fmt.Errorf("exec: %q: %w", name, errno)
}

// startFast runs the startContainer hooks and releases the process. It returns once that has executed its
// program, or has ended.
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
