// Package unisolated starts the processes of apps that have no namespace or
// cgroup of their own.
package unisolated

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

// App starts the processes of an app that has no isolation. They have
// podinit's own namespaces, environment, directory and privileges, and only
// what needs no namespace or cgroup is changed.
type App struct {
	Pod  *manifest.Pod
	Spec *manifest.App
	// Env is set under the app's own.
	Env []string
}

// Handover gives a command podinit's own stdio, session, terminal and OOM score.
type Handover struct {
	// Files are further descriptors that it inherits, under their numbers.
	Files []int
	// Logged leaves it the command's Stdout and Stderr after all.
	Logged bool
}

// Check reports what this process cannot give the pod without isolation.
func Check(pod *manifest.Pod) error {
	faults := []error{task.CheckLimits(pod)}
	for _, app := range pod.Apps {
		if _, _, err := identity(pod, app); err != nil {
			faults = append(faults, fmt.Errorf("app %q: %w", app.Name, err))
		}
	}
	return errors.Join(faults...)
}

// Start forks a keeper, which forks cmd. cmd.Adopt takes on the keeper, and
// then kept must take the line. handover may be nil.
func (a *App) Start(cmd oci.Command, handover *Handover, kept func(Keeper)) error {
	// Not in Check, since a single command runs without a keeper, and without these.
	if err := kernel.Need("an app with no isolation", "5.11", kernel.SpawnCalls()); err != nil {
		return err
	}
	// A keeper would hold on to a copy of the heap for as long as its app lives.
	spawn.LightenOnce()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("make a socket pair: %w", err)
	}
	_ = unix.SetNonblock(ends[0], true)
	keeper := Keeper{os.NewFile(uintptr(ends[0]), "keeper")}
	plan := &spawn.Plan{}
	plan.Keep(ends[1])
	child, env, err := a.fork(plan, cmd, handover)
	_ = unix.Close(ends[1])
	if child != nil {
		defer child.Close()
	}
	if err != nil {
		keeper.Close()
		return err
	}
	kept(keeper)
	err = child.Await()
	if fault, ok := errors.AsType[*spawn.Error](err); ok && fault.AtExec() {
		return ExplainExec(cmd.Argv[0], env, cmp.Or(cmd.Dir, a.Spec.WorkingDir), fault.Err)
	}
	return err
}

func (a *App) fork(
	plan *spawn.Plan,
	cmd oci.Command,
	handover *Handover,
) (child *spawn.Child, env []string, err error) {
	who, account, err := identity(a.Pod, a.Spec)
	if err != nil {
		return nil, nil, err
	}
	if dir := a.Spec.WorkingDir; a.Spec.CreateWorkingDir && dir != "" {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, nil, fmt.Errorf("workingDir: %w", err)
		}
	}
	if handover != nil {
		plan.Foreground()
		for i, pipe := range []*os.File{cmd.Stdout, cmd.Stderr} {
			if handover.Logged {
				plan.Call("set up stdio", unix.SYS_DUP3, plan.FD(int(pipe.Fd())), uintptr(unix.Stdout+i), 0)
			}
		}
		for _, fd := range handover.Files {
			plan.Inherit(fd)
		}
	} else {
		if a.Spec.OOMScoreAdj != nil {
			setOwnOOMScore(plan, *a.Spec.OOMScoreAdj)
		}
		release, err := detach(plan, cmd, who)
		if err != nil {
			return nil, nil, err
		}
		defer release()
	}
	a.restrict(plan, who)
	if cmd.Dir != "" {
		plan.Call("workingDir "+cmd.Dir, unix.SYS_CHDIR, plan.String(cmd.Dir))
	}
	env = task.Environment(cmd, a.environment(account, handover != nil))
	if len(cmd.Sockets) > 0 || handover != nil && passesSockets() {
		plan.PidVariable = "LISTEN_PID"
	}
	plan.Exec(Candidates(cmd.Argv[0], env), cmd.Argv, env)
	err = cmd.Adopt(func() (int, error) {
		var err error
		thread.OffMain(func() { child, err = plan.Fork() })
		if err != nil {
			return 0, err
		}
		return child.Pid, nil
	})
	return child, env, err
}

// setOwnOOMScore comes before stdio is set up, as the file opens as descriptor 0.
func setOwnOOMScore(plan *spawn.Plan, score int) {
	const label = "set oom_score_adj"
	if os.Geteuid() != 0 {
		// The files of a process that is not dumpable belong to root.
		plan.Call(label, unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1)
	}
	plan.Call(label, unix.SYS_CLOSE, 0)
	plan.Call(label, unix.SYS_OPENAT, 0, plan.String(task.OOMScoreFile), unix.O_WRONLY)
	plan.Write(label, 0, strconv.Itoa(score))
}

// detach gives the command a session and stdio of its own.
func detach(plan *spawn.Plan, cmd oci.Command, who *specs.User) (release func(), err error) {
	var opened *os.File
	if cmd.Terminal != nil {
		owner := -1
		if who != nil {
			owner = int(who.UID)
		}
		if opened, err = task.OpenOwnTerminal(cmd.Terminal, owner); err != nil {
			return nil, fmt.Errorf("open a terminal: %w", err)
		}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = opened, opened, opened
	} else if cmd.Stdin == nil {
		if opened, err = os.Open(os.DevNull); err != nil {
			return nil, err
		}
	}
	session := task.Confinement{
		Terminal: cmd.Terminal != nil,
		Stdio:    [3]int{int(cmp.Or(cmd.Stdin, opened).Fd()), int(cmd.Stdout.Fd()), int(cmd.Stderr.Fd())},
	}
	for _, socket := range cmd.Sockets {
		session.Extra = append(session.Extra, int(socket.Fd()))
	}
	session.StartSession(plan)
	return func() { _ = opened.Close() }, nil
}

func (a *App) restrict(plan *spawn.Plan, who *specs.User) {
	task.SetRlimits(plan, task.Rlimits(a.Spec))
	if dir := a.Spec.WorkingDir; dir != "" {
		plan.Call("workingDir "+dir, unix.SYS_CHDIR, plan.String(dir))
	}
	if who != nil {
		task.BecomeUser(plan, who)
	}
	if who != nil && who.UID != 0 && int(who.UID) != os.Geteuid() {
		// The kernel does this only for a change from root.
		task.SetCapabilities(plan, &specs.LinuxCapabilities{}, 0)
	}
	if allow := a.Spec.SecurityContext.AllowPrivilegeEscalation; allow != nil && !*allow {
		plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	}
}

func passesSockets() bool { return os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()) }

func (a *App) environment(account *login, handedOver bool) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		// These speak of descriptors that only one process gets, and of a readiness that is the pod's.
		name, _, _ := strings.Cut(variable, "=")
		return name == "LISTEN_PID" ||
			!handedOver && (name == "LISTEN_FDS" || name == "LISTEN_FDNAMES" || name == "NOTIFY_SOCKET")
	})
	if account != nil {
		inherited = account.replaceIn(inherited)
	}
	return task.WithDefaults(
		a.Spec.Environ(),
		task.WithDefaults(a.Env, task.WithDefaults(inherited, "PATH="+task.DefaultPath)...)...)
}

// Candidates lists the paths that a command's name may stand for.
func Candidates(name string, env []string) []string {
	return task.Candidates(name, env)
}

// ExplainExec says why execve failed in dir, which is empty for podinit's own.
func ExplainExec(name string, env []string, dir string, errno unix.Errno) error {
	root, err := mount.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	if dir == "" {
		dir, _ = os.Getwd()
	}
	return task.ExplainExec(root, name, env, dir, errno)
}
