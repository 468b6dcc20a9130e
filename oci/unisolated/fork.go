package unisolated

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

// forkKeeper forks the tree's keeper, which goes on to fork the command. env is the command's environment.
func (a *App) forkKeeper(t *tree, cmd oci.Command, direct *Direct) (child *spawn.Child, env []string, err error) {
	// This is not in Check, since a single command runs without a keeper, and without these.
	if err := kernel.Need("an app with no isolation", "5.11", kernel.SpawnCalls()); err != nil {
		return nil, nil, err
	}
	// A keeper would hold on to a copy of the heap for as long as its app lives.
	spawn.MarkDontFork()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	_ = unix.SetNonblock(ends[0], true)
	t.socket = keeperSocket{os.NewFile(uintptr(ends[0]), "keeper")}
	plan := &spawn.Plan{}
	plan.Keep(ends[1])
	cmd.Adopt = t.adoptKeeper
	child, env, err = a.fork(plan, cmd, direct)
	if err != nil {
		t.socket.close()
	}
	return child, env, err
}

// fork completes the plan with all that the command needs before its exec, and carries it out.
func (a *App) fork(plan *spawn.Plan, cmd oci.Command, direct *Direct) (child *spawn.Child, env []string, err error) {
	runsAs := a.spec
	if cmd.User != "" {
		runsAs = task.AsUser(a.spec, cmd.User)
	}
	who, account, err := identity(a.podSpec, runsAs)
	if err != nil {
		return nil, nil, err
	}
	if dir := a.spec.WorkingDir; a.spec.CreateWorkingDir && dir != "" {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, nil, fmt.Errorf("workingDir: %w", err)
		}
	}
	if direct != nil {
		plan.Foreground()
		for i, pipe := range []*os.File{cmd.Stdout, cmd.Stderr} {
			if direct.Logged {
				plan.Call("set up stdio", unix.SYS_DUP3, plan.FD(int(pipe.Fd())), uintptr(unix.Stdout+i), 0)
			}
		}
		for _, fd := range direct.Files {
			plan.Inherit(fd)
		}
	} else {
		if a.spec.OOMScoreAdj != nil {
			setOwnOOMScore(plan, *a.spec.OOMScoreAdj)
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
	env = task.Environment(cmd, a.environment(account, direct != nil))
	if len(cmd.Sockets) > 0 || direct != nil && passesSockets() {
		plan.PidVariable = "LISTEN_PID"
	}
	plan.Exec(task.Candidates(cmd.Argv[0], env), cmd.Argv, env)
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

// setOwnOOMScore sets the score. It comes before stdio is set up, as the file opens as descriptor 0.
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

// restrict applies the app's limits, directory and user.
func (a *App) restrict(plan *spawn.Plan, who *specs.User) {
	task.SetRlimits(plan, task.Rlimits(a.spec))
	if umask := a.spec.Umask; umask != nil {
		plan.Call("set the umask", unix.SYS_UMASK, uintptr(*umask))
	}
	if dir := a.spec.WorkingDir; dir != "" {
		plan.Call("workingDir "+dir, unix.SYS_CHDIR, plan.String(dir))
	}
	if who != nil {
		task.BecomeUser(plan, who)
	}
	if who != nil && who.UID != 0 && int(who.UID) != os.Geteuid() {
		// The kernel does this only for a change from root.
		task.SetCapabilities(plan, &specs.LinuxCapabilities{}, 0)
	}
	if allow := a.spec.SecurityContext.AllowPrivilegeEscalation; allow != nil && !*allow {
		plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	}
}

// explainExec says why execve failed in dir, which is empty for podinit's own.
func explainExec(name string, env []string, dir string, errno unix.Errno) error {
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
