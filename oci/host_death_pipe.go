package oci

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/spawn"
)

// StartWithDeathPipe starts a program on the host, in a session of its own. The kernel
// kills it when the last copy of the death pipe is closed, so whoever inherits that
// bounds its life with no process to keep watch. The caller reaps any pid but 0.
func StartWithDeathPipe(path string, argv []string, stdio [3]*os.File) (pid int, deathPipe []int, err error) {
	plan := deathPipePlan(stdio)
	plan.Exec([]string{path}, argv, nil)
	return forkWithDeathPipe(plan)
}

// StartSelfWithDeathPipe is StartWithDeathPipe for this program, as PID 1 runs it. The child keeps the inherited
// descriptors under their numbers, and has /dev/null for its stdio.
func (p *Prealloc) StartSelfWithDeathPipe(argv, env []string, inherited []int) (pid int, deathPipe []int, err error) {
	sealed, err := p.sealedBinary()
	if err != nil {
		return 0, nil, fmt.Errorf("seal podinit's binary: %w", err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = null.Close() }()
	plan := deathPipePlan([3]*os.File{null, null, null})
	for _, fd := range inherited {
		plan.Inherit(fd)
	}
	plan.ExecFile(int(sealed.Fd()), argv, env)
	return forkWithDeathPipe(plan)
}

func deathPipePlan(stdio [3]*os.File) *spawn.Plan {
	plan := &spawn.Plan{}
	for number, file := range stdio {
		plan.Call("pass a descriptor", unix.SYS_DUP3, plan.FD(int(file.Fd())), uintptr(number), 0)
	}
	plan.Call("start a session", unix.SYS_SETSID)
	plan.Call("leave the working directory", unix.SYS_CHDIR, plan.String("/"))
	// Until it is tied to the pipe, the child ends with this process.
	plan.Pause()
	return plan
}

// forkWithDeathPipe starts a deathPipePlan, and ties the child to a new pipe before it executes its
// program.
func forkWithDeathPipe(plan *spawn.Plan) (pid int, deathPipe []int, err error) {
	child, err := forkOffMainThread(plan)
	if err != nil {
		return 0, nil, err
	}
	defer child.Close()
	if err = child.Await(); err == nil {
		deathPipe, err = deathPipeFor(child.Pid)
	}
	if err == nil {
		child.Resume()
		err = child.Await()
	}
	return child.Pid, deathPipe, err
}

// deathPipeFor makes a pipe whose ends each ask for SIGKILL in place of SIGIO.
// Whichever is closed first, the other sends it. A reused pid is never hit.
func deathPipeFor(pid int) ([]int, error) {
	ends := make([]int, 2)
	if err := unix.Pipe2(ends, unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	var errs error
	settings := [][2]int{{unix.F_SETOWN, pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}}
	for _, end := range ends {
		for _, setting := range settings {
			_, err := unix.FcntlInt(uintptr(end), setting[0], setting[1])
			errs = errors.Join(errs, os.NewSyscallError("fcntl", err))
		}
	}
	return ends, errs
}
