package oci

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
)

// A fastContainer's mount namespace is built in Go, on a thread of PID 1.
type fastContainer struct {
	app *App
	*containerConfig
	files *mount.Container
	// init is nil if the app has none. hasProc is set once /proc shows its pid namespace.
	init    *appInit
	hasProc bool
	// Holding the mount namespace also keeps its teardown out of the app's exit.
	root                         mount.Handle
	mountNamespace, pidNamespace int
	// leader is a pidfd of the first process.
	leader int
}

func (r *Run) newFastContainer() *fastContainer {
	c := &fastContainer{app: r.app, root: -1, mountNamespace: -1, pidNamespace: -1, leader: -1}
	r.container = c
	return c
}

// startFast builds a container on a thread of PID 1, and starts cmd in it.
func (r *Run) startFast(cmd Command) error {
	c := r.newFastContainer()
	var child *spawn.Child
	err := r.inNewNamespace(func(b *containerConfig) error {
		init, err := c.app.ensureInit(b.process, cmd)
		if err != nil {
			return err
		}
		if err := c.setupMounts(b, init); err != nil {
			return err
		}
		child, err = c.start(cmd)
		return err
	})
	return c.awaitExec(child, err, cmd)
}

// startStandby is startFast for a container that has been prepared.
func (c *fastContainer) startStandby(cmd Command) error {
	var child *spawn.Child
	err := c.app.pod.onBuilder(func() (err error) {
		trees, err := c.app.cloneHostPaths()
		defer trees.close()
		if err != nil {
			return err
		}
		if err := errors.Join(enterMountNamespace(c.mountNamespace), c.app.pod.users.OwnNewFiles()); err != nil {
			return err
		}
		if err := c.app.stageVolumes(trees); err != nil {
			return err
		}
		child, err = c.start(cmd)
		return err
	})
	return c.awaitExec(child, err, cmd)
}

// splitMounts parts the config's mounts. The late ones are those that the manifest
// places and the image's volumes, with what may lie inside those; they come last.
func (c *fastContainer) splitMounts() (early, late []*runspec.Mount) {
	count := len(c.app.ownMounts())
	if volumes := len(c.app.imageVolumeMounts()); volumes > 0 {
		count += volumes + len(c.app.sharedMounts())
	}
	at := len(c.config.Mounts) - count
	return c.config.Mounts[:at], c.config.Mounts[at:]
}

// setupMounts makes the app's early mounts in the calling thread's mount namespace. init is the app's, or nil.
func (c *fastContainer) setupMounts(b *containerConfig, init *appInit) (err error) {
	c.containerConfig, c.init = b, init
	if c.root, err = mount.Open(c.config.Rootfs); err != nil {
		return err
	}
	if c.mountNamespace, err = c.app.pod.threadNamespace("mnt"); err != nil {
		return err
	}
	c.files = &mount.Container{
		Root:     c.root,
		Config:   c.config,
		Null:     "/dev/null",
		EmptyDir: emptyDir,
		IDs:      c.app.pod.host.Users.maps(),
		Cgroup:   func() (cgroup.Group, error) { return c.app.cgroup, nil },
	}
	if init != nil {
		if c.hasProc, err = c.files.MountProcOf(int(init.namespace.Fd())); err != nil {
			return err
		}
	}
	early, _ := c.splitMounts()
	return c.files.Mount(early)
}

// start completes and seals the calling thread's mount namespace, and forks in it.
func (c *fastContainer) start(cmd Command) (child *spawn.Child, err error) {
	files := c.files
	_, late := c.splitMounts()
	if err := files.Mount(late); err != nil {
		return nil, err
	}
	if err := c.app.followNamespace(); err != nil {
		return nil, err
	}
	if c.app.spec.CreateWorkingDir {
		dir, err := c.root.Make(c.process.Cwd, unix.S_IFDIR|0o755)
		if err != nil {
			return nil, fmt.Errorf("workingDir %s: %w", c.process.Cwd, err)
		}
		dir.Close()
	}
	plan := &spawn.Plan{}
	if !c.config.Namespaces.Makes(specs.PIDNamespace) {
		return c.fork(plan, cmd, files.Seal)
	}
	if err := c.choosePidNamespace(); err != nil {
		return nil, err
	}
	if c.hasProc {
		return c.fork(plan, cmd, files.Seal)
	}

	dir, err := mount.ProcByChild(plan, files)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	plan.Pause()
	if child, err = c.fork(plan, cmd, nil); err != nil {
		return child, err
	}
	if err := child.AwaitOnThread(); err != nil {
		return child, err
	}
	if c.init == nil {
		// It can be opened only once it has a process.
		if c.pidNamespace, err = c.app.pod.threadNamespace("pid_for_children"); err != nil {
			return child, err
		}
	}
	if err := files.Seal(); err != nil {
		return child, err
	}
	child.Resume()
	return child, nil
}

// choosePidNamespace has the calling thread's next child born under the app's init, or else as an init itself.
func (c *fastContainer) choosePidNamespace() (err error) {
	if c.init == nil {
		err = unix.Unshare(unix.CLONE_NEWPID)
	} else if c.pidNamespace, err = unix.FcntlInt(c.init.namespace.Fd(), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		err = unix.Setns(c.pidNamespace, unix.CLONE_NEWPID)
	}
	if err != nil {
		return fmt.Errorf("make a pid namespace: %w", err)
	}
	return nil
}

// fork completes the plan and starts its child. lastStep, if set, comes once
// nothing more is needed from PID 1's root.
func (c *fastContainer) fork(plan *spawn.Plan, cmd Command, lastStep func() error) (child *spawn.Child, err error) {
	process, err := c.app.processFor(cmd, c.process, c.root)
	if err != nil {
		return nil, err
	}
	if cmd.Terminal != nil {
		pty, err := task.OpenTerminal(cmd.Terminal, c.root, c.app.pod.proc, c.files.IDs.HostUID(process.User.UID))
		if err != nil {
			return nil, fmt.Errorf("open a terminal: %w", err)
		}
		defer func() { _ = pty.Close() }()
		cmd.Stdin, cmd.Stdout, cmd.Stderr = pty, pty, pty
	}
	leaveCgroup, err := c.app.cgroup.Join(plan)
	if err != nil {
		return nil, err
	}
	defer leaveCgroup()
	if lastStep != nil {
		if err := lastStep(); err != nil {
			return nil, err
		}
	}
	if err := c.confine(plan, cmd, *process); err != nil {
		return nil, err
	}
	env := task.Environment(cmd, process.Env)
	plan.Exec(task.Candidates(cmd.Argv[0], env), cmd.Argv, env)
	err = cmd.Adopt(func() (int, error) {
		if child, err = plan.Fork(); err != nil {
			return 0, err
		}
		if c.leader < 0 {
			c.leader, _ = unix.PidfdOpen(child.Pid, 0)
		}
		return child.Pid, nil
	})
	return child, err
}

// confine adds the steps that turn a child in the app's cgroup and mount namespace into one of its
// processes.
func (c *fastContainer) confine(plan *spawn.Plan, cmd Command, process specs.Process) error {
	pod := c.app.pod
	profile, err := c.app.profile()
	if err != nil {
		return fmt.Errorf("seccomp profile: %w", err)
	}
	task.SetLabels(plan, pod.proc, &process)
	task.SetOOMScore(plan, pod.proc, c.process.OOMScoreAdj)
	c.enterLastNamespaces(plan)
	process.Cwd = cmp.Or(cmd.Dir, process.Cwd)
	limits := task.Confinement{
		Process: &process, Filter: profile.filter, Terminal: cmd.Terminal != nil,
		Stdio: [3]int{int(cmp.Or(cmd.Stdin, pod.null).Fd()), int(cmd.Stdout.Fd()), int(cmd.Stderr.Fd())},
	}
	for _, socket := range cmd.Sockets {
		limits.Extra, plan.PidVariable = append(limits.Extra, int(socket.Fd())), "LISTEN_PID"
	}
	limits.Settle(plan)
	limits.Restrict(plan)
	return nil
}

// enterLastNamespaces adds the steps for the cgroup namespace, and for the pod's user namespace if it has one. The
// app then gets its own copy of the mounts, which it may add to if it has SYS_ADMIN, but cannot take apart.
func (c *fastContainer) enterLastNamespaces(plan *spawn.Plan) {
	pod, own := c.app.pod, uintptr(unix.CLONE_NEWCGROUP)
	if pod.users != nil {
		own |= unix.CLONE_NEWNS
	}
	if c.leader < 0 {
		pod.enterUsers(plan, c.process.Rlimits)
		plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, own)
		return
	}
	plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	// The leader's has the same root, but joining it needs CAP_SYS_PTRACE.
	plan.Try(unix.SYS_SETNS, plan.FD(c.leader), own)
	pod.enterUsers(plan, c.process.Rlimits)
}

func (c *fastContainer) exec(cmd Command) error {
	plan := &spawn.Plan{}
	plan.Call("enter the mount namespace", unix.SYS_SETNS, plan.FD(c.mountNamespace), unix.CLONE_NEWNS)
	if c.pidNamespace < 0 {
		child, err := c.fork(plan, cmd, nil)
		return c.awaitExec(child, err, cmd)
	}
	var child *spawn.Child
	err := c.app.pod.onThread(func() (err error) {
		if err := unix.Setns(c.pidNamespace, unix.CLONE_NEWPID); err != nil {
			return fmt.Errorf("enter the pid namespace: %w", err)
		}
		child, err = c.fork(plan, cmd, nil)
		return err
	})
	return c.awaitExec(child, err, cmd)
}

// awaitExec completes a fork, whose error is err: it waits until the child runs its program or has failed.
func (c *fastContainer) awaitExec(child *spawn.Child, err error, cmd Command) error {
	if child != nil {
		defer child.Close()
	}
	if err == nil {
		err = child.Await()
	}
	return c.explainExec(c.root, cmd, err)
}

// keepOnlyMounts closes all but the mount namespace, whose teardown is slow.
func (c *fastContainer) keepOnlyMounts() {
	for _, fd := range []int{int(c.root), c.leader, c.pidNamespace} {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
	c.root, c.leader, c.pidNamespace = -1, -1, -1
}

func (c *fastContainer) release() {
	c.keepOnlyMounts()
	if c.mountNamespace >= 0 {
		_ = unix.Close(c.mountNamespace)
	}
}
