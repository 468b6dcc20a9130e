package oci

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/seccomp"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
)

// appInitDir holds only the init's program, and is the root of each app's init.
const (
	appInitDir  = "/init"
	appInitName = "podinit-init"
)

// hasOwnPids reports whether the app has a pid namespace to itself.
func hasOwnPids(pod *manifest.Pod, app *manifest.App) bool { return hasInit(pod) || isPid1(pod, app) }

// hasInit reports whether each app's pid namespace has an init of podinit's. That
// is so unless the manifest, or its format, says how the pod's pids are shared.
func hasInit(pod *manifest.Pod) bool { return pod.ShareProcessNamespace == nil }

// isPid1 reports whether the app's command is the init of its pid namespace.
func isPid1(pod *manifest.Pod, app *manifest.App) bool {
	return !hasInit(pod) && (!*pod.ShareProcessNamespace || app.SecurityContext.CanPtrace())
}

// An appInit is PID 1 of an app's pid namespace, for all of the app's runs. The
// app's processes remain children of the pod's PID 1, which so learns how they
// end, and they get signals as any process does. The init takes their orphans,
// holds the app's output as /proc/1/fd/1 and 2, and reports the signals that are
// sent to it, which then go to the app's command.
//
// The app can read and even control it. So it has no capability, no file but
// its own program, and a seccomp filter that allows only what that does.
type appInit struct {
	pid int
	// namespace is its pid namespace.
	namespace *os.File
	signals   *os.File

	mu sync.Mutex
	// command is a pidfd of the first process of the app's latest run.
	command int
}

// writeAppInit writes the program of the apps' inits, and prepares their root and filter. It must come
// before any fork: a child that held the file open for writing would keep it from being run.
func (p *Pod) writeAppInit() (err error) {
	if !hasInit(p.spec) {
		return nil
	}
	err = errors.Join(
		os.Mkdir(appInitDir, 0o755),
		os.WriteFile(appInitDir+"/"+appInitName, spawn.AppInitProgram(), 0o555),
	)
	if err == nil {
		// The copy is attached nowhere, so /proc/1/root/.. leads nowhere.
		p.appInitRoot, err = mount.CloneTree(appInitDir, false)
	}
	if err == nil {
		err = p.appInitRoot.MakeReadOnly()
	}
	if err != nil {
		return fmt.Errorf("write the apps' init: %w", err)
	}
	p.appInitFilter = sync.OnceValues(func() (*filter, error) {
		return seccomp.Compile(&specs.LinuxSeccomp{
			DefaultAction: specs.ActKillProcess,
			Syscalls: []specs.LinuxSyscall{
				{Names: []string{"execve", "exit_group", "rt_sigtimedwait", "write"}, Action: specs.ActAllow},
			},
		})
	})
	return nil
}

// ensureInit starts the app's init, unless it is running. It returns nil for an app that has none, and
// needs a thread from onThread.
func (a *App) ensureInit(process *specs.Process, cmd Command) (_ *appInit, err error) {
	if !hasInit(a.pod.spec) || a.init != nil && a.init.isAlive() {
		return a.init, nil
	}
	if a.init != nil {
		a.init.close()
	}
	if a.init, err = a.pod.startAppInit(process, cmd.Log); err != nil {
		return nil, fmt.Errorf("start the app's init: %w", err)
	}
	return a.init, nil
}

// startAppInit starts an init in a new pid namespace.
func (p *Pod) startAppInit(process *specs.Process, log [2]*os.File) (*appInit, error) {
	filter, err := p.appInitFilter()
	if err != nil {
		return nil, err
	}
	// Unlike a pipe, a socket cannot be opened through /proc by a pod that sees the host's processes.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	started := &appInit{signals: os.NewFile(uintptr(ends[0]), "signals"), command: -1}
	if err := started.fork(p, p.planAppInit(process, filter, log, ends[1])); err != nil {
		started.close()
		return nil, err
	}
	go started.relaySignals()
	return started, nil
}

// planAppInit returns the steps that confine a child as an app's init, and execute that program.
func (p *Pod) planAppInit(process *specs.Process, filter *filter, log [2]*os.File, signals int) *spawn.Plan {
	const signalSetBytes, ignore, stackBytes = 8, 1, 8 << 20
	plan := &spawn.Plan{SharesMemory: p.staysUndumpableAs(process.User)}
	// It outlives the run, whose mounts it must not hold.
	plan.Call("leave the run's mount namespace", unix.SYS_SETNS, plan.FD(p.mountNamespace), unix.CLONE_NEWNS)
	plan.Call("enter its root", unix.SYS_FCHDIR, plan.FD(int(p.appInitRoot)))
	plan.Call("enter its root", unix.SYS_CHROOT, plan.String("."))
	plan.Call("block signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, plan.Words(^uintptr(0)), 0, signalSetBytes)
	ignoring := plan.Words(ignore, 0, 0, 0)
	plan.Call("ignore SIGCHLD", unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), ignoring, 0, signalSetBytes)
	// It is outside the app's cgroup, and its stack is all the memory that it could be made to take.
	plan.Try(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_STACK, plan.Words(stackBytes, stackBytes), 0)
	limits := task.Confinement{
		Process: &specs.Process{User: process.User, Capabilities: &specs.LinuxCapabilities{}, NoNewPrivileges: true},
		Filter:  filter,
		Stdio:   [3]int{int(p.null.Fd()), int(log[0].Fd()), int(log[1].Fd())},
		Extra:   []int{signals},
	}
	// The default profile lets an app reach only its own kind. Any other might not let the init run.
	if process.ApparmorProfile == defaultAppArmor {
		task.SetLabels(plan, p.proc, &specs.Process{ApparmorProfile: defaultAppArmor})
	}
	p.enterUsers(plan, nil)
	limits.StartSession(plan)
	limits.Restrict(plan)
	plan.Exec([]string{"/" + appInitName}, []string{appInitName}, slices.Clone(process.Env))
	return plan
}

// staysUndumpableAs reports whether a process that takes on those ids stays closed to other users throughout.
// The flag belongs to the memory, so only such a child may share PID 1's.
func (p *Pod) staysUndumpableAs(who specs.User) bool {
	if who.UID == 0 && who.GID == 0 && p.users == nil {
		return true
	}
	fd, err := unix.Openat(int(p.proc), "sys/fs/suid_dumpable", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	var setting [1]byte
	_, _ = unix.Read(fd, setting[:])
	return setting[0] == '0' || setting[0] == '2'
}

// fork makes the pid namespace, and starts the init in it. The child is left to the reaper, which takes it
// for an orphan.
func (i *appInit) fork(p *Pod, plan *spawn.Plan) (err error) {
	if err := unix.Unshare(unix.CLONE_NEWPID); err != nil {
		return fmt.Errorf("make a pid namespace: %w", err)
	}
	defer func() {
		err = errors.Join(err, os.NewSyscallError("setns", unix.Setns(p.pidNamespace, unix.CLONE_NEWPID)))
	}()
	child, err := plan.Fork()
	if err != nil {
		return err
	}
	defer child.Close()
	if err := child.AwaitOnThread(); err != nil {
		return err
	}
	namespace, err := p.threadNamespace("pid_for_children")
	if err != nil {
		return err
	}
	i.pid, i.namespace = child.Pid, os.NewFile(uintptr(namespace), "pid")
	return nil
}

// isAlive is false once the init has been killed, which ends its namespace.
func (i *appInit) isAlive() (alive bool) {
	raw, err := i.signals.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		polled := []unix.PollFd{{Fd: int32(fd)}}
		_, _ = unix.Poll(polled, 0)
		alive = polled[0].Revents&unix.POLLHUP == 0
	})
	return alive
}

// follow has signals go to that process from now on. It must not have been reaped.
func (i *appInit) follow(pid int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.command >= 0 {
		_ = unix.Close(i.command)
	}
	i.command = -1
	if pid > 0 {
		i.command, _ = unix.PidfdOpen(pid, 0)
	}
}

// relaySignals passes each signal that the init reports on to the app's command, until the init ends.
func (i *appInit) relaySignals() {
	var numbers [16]byte
	for {
		count, err := i.signals.Read(numbers[:])
		if err != nil {
			return
		}
		i.mu.Lock()
		for _, number := range numbers[:count] {
			_ = unix.PidfdSendSignal(i.command, unix.Signal(number), nil, 0)
		}
		i.mu.Unlock()
	}
}

func (i *appInit) close() {
	i.follow(0)
	_ = i.signals.Close()
	_ = i.namespace.Close()
}

// followedByInit has the app's init, if it has one, pass signals to the command's process.
func (a *App) followedByInit(cmd Command) Command {
	adopt := cmd.Adopt
	cmd.Adopt = func(fork func() (int, error)) error {
		return adopt(func() (int, error) {
			pid, err := fork()
			if err == nil && a.init != nil {
				a.init.follow(pid)
			}
			return pid, err
		})
	}
	return cmd
}
