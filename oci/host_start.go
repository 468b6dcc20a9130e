package oci

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/internal/full"
	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

// InitCommand says how to run this program again as a pod's PID 1.
type InitCommand struct {
	Argv, Env []string
	// FullFor, unless empty, is what needs the full program as PID 1, such as "an HTTPS probe".
	FullFor string
	// Inherit are descriptors that PID 1 gets, besides stdout and stderr.
	Inherit  []int
	Prealloc *Prealloc
	// Reap waits for a child that has ended, or is about to.
	Reap func(pid int)
}

// StartInit makes the pod's cgroup and namespaces, and starts PID 1 in them. It
// completes h, so send that afterwards.
func (h *Host) StartInit(pod *manifest.Pod, cmd InitCommand) (pid int, err error) {
	env, err := h.initEnvironment(&cmd)
	if err != nil {
		return 0, err
	}
	home := h.Cgroup.Dirs
	if err := home.CreateUnder(h.CallerLimits); err != nil {
		return 0, explainCgroupError(err)
	}
	// From inside its cgroup namespace, PID 1 may not be allowed to set these.
	if requests := podRequests(pod); requests != nil {
		if err := home.SetForPod(requests); err != nil {
			return 0, fmt.Errorf("the pod's resources: %w", err)
		}
	}
	defer cmd.Prealloc.Release()
	sealed, err := cmd.Prealloc.sealedBinary()
	if err != nil {
		return 0, fmt.Errorf("seal podinit's binary: %w", err)
	}

	plan := &spawn.Plan{Namespaces: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS}
	if !pod.HostIPC {
		plan.Namespaces |= unix.CLONE_NEWIPC
	}
	if !pod.HostNetwork {
		network, err := cmd.Prealloc.podNetwork()
		if err != nil {
			return 0, explainNamespaceError(err)
		}
		plan.Call("enter the network namespace", unix.SYS_SETNS, plan.FD(int(network.Fd())), unix.CLONE_NEWNET)
	}
	if mapped := cmd.Prealloc.mapped; mapped != nil {
		h.Users = Users{FirstID: mapped.firstID, Lock: int(mapped.lock.Fd())}
		plan.Inherit(h.Users.Lock)
	}
	namespace := -1
	if home.OnlyV2() {
		if namespace, err = cgroupNamespace(home, cmd.Reap); err != nil {
			return 0, err
		}
		defer func() { _ = unix.Close(namespace) }()
		leaf := home.Child("init")
		if err := errors.Join(home.Delegate(), leaf.Create()); err != nil {
			return 0, err
		}
		home = leaf
	}
	release, err := home.Join(plan)
	if err != nil {
		return 0, err
	}
	defer release()
	if namespace >= 0 {
		plan.Call("enter the cgroup namespace", unix.SYS_SETNS, plan.FD(namespace), unix.CLONE_NEWCGROUP)
	} else {
		plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	// The terminal's signals go to the launcher alone, which passes them on.
	plan.Call("start a session", unix.SYS_SETSID)
	task.SetRlimit(plan, unix.RLIMIT_NOFILE, spawn.InheritedLimit(unix.RLIMIT_NOFILE))
	for _, fd := range cmd.Inherit {
		plan.Inherit(fd)
	}
	plan.ExecFile(int(sealed.Fd()), cmd.Argv, env)

	child, err := forkOffMainThread(plan)
	if err != nil {
		return 0, explainNamespaceError(err)
	}
	defer child.Close()
	if err := child.Await(); err != nil {
		cmd.Reap(child.Pid)
		return 0, fmt.Errorf("start PID 1: %w", err)
	}
	// PID 1 takes some milliseconds to boot, in which this process has nothing else to do.
	h.DefaultFilters = cmd.Prealloc.filters.compile(pod, &h.Confinement)
	return child.Pid, nil
}

// initEnvironment adds the variables that act before PID 1's Go runtime boots.
func (h *Host) initEnvironment(cmd *InitCommand) ([]string, error) {
	env := cmd.Env
	// Only the fast engine gives apps the usual timer slack back.
	if h.Engine == Fast {
		env = append(slices.Clip(env), spawn.WideSlack)
	}
	if cmd.FullFor != "" {
		return full.Environ(cmd.FullFor, env)
	}
	return env, nil
}

func forkOffMainThread(plan *spawn.Plan) (child *spawn.Child, err error) {
	thread.OffMain(func() { child, err = plan.Fork() })
	return child, err
}

func explainNamespaceError(err error) error {
	switch err = fmt.Errorf("make the pod's namespaces: %w", err); {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w; a seccomp filter or security module forbids it, "+
			"so run podinit on the host or in a privileged container", err)
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("%w; a limit in /proc/sys/user has been reached", err)
	default:
		return err
	}
}

func explainCgroupError(err error) error {
	if errors.Is(err, unix.EROFS) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w; podinit needs write access to /sys/fs/cgroup, "+
			"so run it as root on the host or in a privileged container", err)
	}
	return err
}

// cgroupNamespace makes a namespace whose root is g. On v2 PID 1 lives in a
// leaf, yet must see the apps' cgroups beside it. Only a process in g can make
// such a namespace, and a brief one of its own is quicker than moving PID 1.
func cgroupNamespace(g cgroup.Group, reap func(pid int)) (int, error) {
	plan := &spawn.Plan{}
	release, err := g.Join(plan)
	if err != nil {
		return -1, err
	}
	defer release()
	plan.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	plan.Pause()
	child, err := forkOffMainThread(plan)
	if err != nil {
		return -1, explainCgroupError(err)
	}
	defer g.AwaitEmpty()
	defer reap(child.Pid)
	defer child.Close()
	if err := child.Await(); err != nil {
		return -1, err
	}
	return unix.Open("/proc/"+strconv.Itoa(child.Pid)+"/ns/cgroup", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}
