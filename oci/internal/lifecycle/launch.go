package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/seal"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

// A launch is the fast engine's start of one process in a bundle's container.
// Its methods add to the plan, in the order in which they stand here.
//
// Unlike a pod's PID 1, this program runs from the host's binary, with the
// host's root. So it forks through a sealed intermediate process.
type launch struct {
	task.Confinement
	plan    *spawn.Plan
	streams Streams
	proc    mount.Handle
	env     []string
	// ids are nil unless the container has a user namespace.
	ids *runspec.IDMaps
	// lacksHome says that env has no HOME, or an empty one, and is to get the homeVariable.
	lacksHome bool
	// handOver passes on the terminal, if there is one.
	handOver func() error
	sealed   func() (*os.File, error)
	// held are closed with the launch.
	held        []int
	leaveCgroup func()
}

func newLaunch(process *specs.Process, streams Streams) *launch {
	return &launch{
		Confinement: task.Confinement{
			Process:  process,
			Terminal: process.Terminal,
		},
		plan:        &spawn.Plan{},
		streams:     streams,
		sealed:      thread.InBackground(seal.Self),
		leaveCgroup: func() {},
	}
}

func (l *launch) release() {
	l.leaveCgroup()
	for _, fd := range l.held {
		_ = unix.Close(fd)
	}
	if sealed, err := l.sealed(); err == nil {
		_ = sealed.Close()
	}
}

func (l *launch) hold(fd int) int {
	l.held = append(l.held, fd)
	return fd
}

// lift copies a descriptor to above all those that the process is to have.
func (l *launch) lift(fd int) (int, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3+len(l.streams.Extra))
	if err != nil {
		return -1, fmt.Errorf("copy descriptor %d: %w", fd, err)
	}
	return l.hold(copied), nil
}

func (l *launch) open(name string, flags int) (int, error) {
	fd, err := unix.Open(name, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open %s: %w", name, err)
	}
	return l.lift(l.hold(fd))
}

func (l *launch) openNamespace(n specs.LinuxNamespace) (int, error) {
	// The path may be a FIFO's.
	fd, err := unix.Open(n.Path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if kind, _ := unix.IoctlRetInt(l.hold(fd), unix.NS_GET_NSTYPE); kind != runspec.CloneFlag(n.Type) {
		return -1, errors.New("it is no namespace of that type")
	}
	return fd, nil
}

// self gives the sealed binary, for a plan to execute.
func (l *launch) self() (int, error) {
	sealed, err := l.sealed()
	if err != nil {
		return -1, fmt.Errorf("seal podinit's binary: %w", err)
	}
	return l.lift(int(sealed.Fd()))
}

// begin starts the intermediate process's steps.
func (l *launch) begin() (err error) {
	if l.proc, err = mount.Open("/proc"); err != nil {
		return err
	}
	l.hold(int(l.proc))
	for i, file := range slices.Concat([]*os.File{os.Stdin, os.Stdout, os.Stderr}, l.streams.Extra) {
		fd, err := l.lift(int(file.Fd()))
		if err != nil {
			return err
		}
		// The first three only keep a place for openStdio's.
		if i < len(l.Stdio) {
			l.Stdio[i] = fd
		} else {
			l.Extra = append(l.Extra, fd)
		}
	}
	home, _ := task.LookupEnv(l.Process.Env, "HOME")
	l.lacksHome = home == ""
	env := slices.DeleteFunc(slices.Clone(l.Process.Env), func(variable string) bool { return variable == "HOME=" })
	l.env = l.streams.ListenerEnv(env)
	if l.streams.Listeners > 0 {
		l.plan.PidVariable = "LISTEN_PID"
	}
	l.plan.Call("become non-dumpable", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	task.SetLabels(l.plan, l.proc, l.Process)
	task.SetOOMScore(l.plan, l.proc, l.Process.OOMScoreAdj)
	return nil
}

// homeVariable is for a process that lacksHome, and comes from the container's accounts.
func (l *launch) homeVariable(root mount.Handle) string {
	if !l.lacksHome {
		return "HOME=/"
	}
	return "HOME=" + task.Home(root, l.Process.User.UID)
}

// openStdio makes the terminal, if there is to be one; the first process's is also the console.
func (l *launch) openStdio(root mount.Handle, first bool) (fds [3]int, err error) {
	stdio := l.streams.Stdio
	var terminal *task.Terminal
	terminal, l.handOver = l.streams.NewTerminal(l.Process)
	if terminal != nil {
		pty, err := task.OpenTerminal(terminal, root, l.proc, l.ids.HostUID(l.Process.User.UID))
		if err != nil {
			return fds, fmt.Errorf("open a terminal: %w", err)
		}
		defer func() { _ = pty.Close() }()
		if first {
			if err := root.BindAt("/dev/console", mount.Handle(pty.Fd()), 0); err != nil {
				return fds, fmt.Errorf("mount /dev/console: %w", err)
			}
		}
		stdio = [3]*os.File{pty, pty, pty}
	}
	for i, file := range stdio {
		fd := int(file.Fd())
		if mount.IsNull(fd) {
			if fd, err = l.ownNull(root); err != nil {
				return fds, err
			}
		} else if mount.IsPipe(fd) {
			// Or the process could not open it again as /dev/stdout.
			_ = unix.Fchown(fd, l.ids.HostUID(l.Process.User.UID), -1)
		}
		if fds[i], err = l.lift(fd); err != nil {
			return fds, err
		}
	}
	return fds, nil
}

// ownNull opens the container's null device, since through a descriptor of the
// host's it could change that one's mode. The container may have removed its own.
func (l *launch) ownNull(root mount.Handle) (int, error) {
	if null, err := root.Resolve("/dev/null"); err == nil {
		defer null.Close()
		if own, err := null.OpenNull(); err == nil {
			return l.hold(own), nil
		}
	}
	sealed, err := mount.SealedNull()
	if err != nil {
		return -1, err
	}
	return l.hold(sealed), nil
}

// split ends the intermediate process's steps. The child starts in group.
func (l *launch) split(group cgroup.Group) error {
	l.plan.Split()
	leave, err := group.Join(l.plan)
	if err == nil {
		l.leaveCgroup = leave
	}
	return err
}

// confine leaves the child with the process's descriptors, and those in keep until it execs.
func (l *launch) confine(affinity *specs.CPUAffinity, keep ...int) error {
	plan := l.plan
	if affinity == nil {
		// The caller's affinity is not the container's. The cgroup narrows this one.
		everyCPU := slices.Repeat([]byte{0xff}, 1024)
		plan.Try(unix.SYS_SCHED_SETAFFINITY, 0, uintptr(len(everyCPU)), spawn.Slice(plan, everyCPU))
	} else if affinity.Final != "" {
		if err := setAffinity(plan, affinity.Final); err != nil {
			return err
		}
	}
	err := errors.Join(setScheduler(plan, l.Process.Scheduler), setIOPriority(plan, l.Process.IOPriority))
	if err != nil {
		return err
	}
	l.Settle(plan)
	plan.Shed(keep...)
	l.Restrict(plan)
	return nil
}

func (l *launch) fork() (*spawn.Child, error) {
	sealed, err := l.sealed()
	if err != nil {
		return nil, fmt.Errorf("seal podinit's binary: %w", err)
	}
	return l.plan.ForkThrough(sealed, "podinit-oci:init")
}

// run is fork for a child that goes straight on to exec.
func (l *launch) run() (pid int, err error) {
	child, err := l.fork()
	if err != nil {
		return 0, err
	}
	defer child.Close()
	err = child.Await()
	if failure, ok := errors.AsType[*spawn.Error](err); ok && failure.AtExec() {
		err = commandError(l.Process.Args[0], failure.Err)
	} else if err == nil {
		err = l.handOver()
	}
	if err != nil {
		spawn.Discard(child.Pid)
	}
	return child.Pid, err
}

func setAffinity(plan *spawn.Plan, cpus string) error {
	set, err := runspec.ParseCPUs(cpus)
	if err != nil {
		return err
	}
	plan.Call("process.execCPUAffinity", unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(*set), spawn.Slice(plan, set[:]))
	return nil
}

func setScheduler(plan *spawn.Plan, scheduler *specs.Scheduler) error {
	if scheduler == nil {
		return nil
	}
	attributes, err := runspec.SchedulerAttributes(scheduler)
	if err != nil {
		return err
	}
	plan.Call("process.scheduler", unix.SYS_SCHED_SETATTR, 0, spawn.Slice(plan, []unix.SchedAttr{*attributes}), 0)
	return nil
}

func setIOPriority(plan *spawn.Plan, priority *specs.LinuxIOPriority) error {
	if priority == nil {
		return nil
	}
	value, err := runspec.IOPriority(priority)
	if err != nil {
		return err
	}
	const whoProcess = 1
	plan.Call("process.ioPriority", unix.SYS_IOPRIO_SET, whoProcess, 0, uintptr(value))
	return nil
}
