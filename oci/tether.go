package oci

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/spawn"
)

// StartTethered starts a program on the host, in a session of its own. The kernel
// kills it when the last copy of the tether is closed, so whoever inherits that
// bounds its life with no process to keep watch. The caller reaps any pid but 0.
func StartTethered(path string, argv []string, stdio [3]*os.File) (pid int, tether []int, err error) {
	plan := tetheredPlan(stdio)
	plan.Exec([]string{path}, argv, nil)
	return forkTethered(plan)
}

// StartTetheredSelf is StartTethered for this program, as PID 1 runs it. The child keeps the inherited
// descriptors under their numbers, and has /dev/null for its stdio.
func (k *Kit) StartTetheredSelf(argv, env []string, inherited []int) (pid int, tether []int, err error) {
	sealed, err := k.sealedBinary()
	if err != nil {
		return 0, nil, fmt.Errorf("seal podinit's binary: %w", err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = null.Close() }()
	plan := tetheredPlan([3]*os.File{null, null, null})
	for _, fd := range inherited {
		plan.Inherit(fd)
	}
	plan.ExecFile(int(sealed.Fd()), argv, env)
	return forkTethered(plan)
}

func tetheredPlan(stdio [3]*os.File) *spawn.Plan {
	plan := &spawn.Plan{}
	for number, file := range stdio {
		plan.Call("pass a descriptor", unix.SYS_DUP3, plan.FD(int(file.Fd())), uintptr(number), 0)
	}
	plan.Call("start a session", unix.SYS_SETSID)
	plan.Call("leave the working directory", unix.SYS_CHDIR, plan.String("/"))
	// Until it is tethered, the child ends with this process.
	plan.Pause()
	return plan
}

func forkTethered(plan *spawn.Plan) (pid int, tether []int, err error) {
	child, err := forkOffMainThread(plan)
	if err != nil {
		return 0, nil, err
	}
	defer child.Close()
	if err = child.Await(); err == nil {
		tether, err = tetherTo(child.Pid)
	}
	if err == nil {
		child.Resume()
		err = child.Await()
	}
	return child.Pid, tether, err
}

// tetherTo makes a pipe whose ends each ask for SIGKILL in place of SIGIO.
// Whichever is closed first, the other sends it. A reused pid is never hit.
func tetherTo(pid int) ([]int, error) {
	ends := make([]int, 2)
	if err := unix.Pipe2(ends, unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	var faults error
	for _, end := range ends {
		for _, setting := range [][2]int{{unix.F_SETOWN, pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, err := unix.FcntlInt(uintptr(end), setting[0], setting[1])
			faults = errors.Join(faults, os.NewSyscallError("fcntl", err))
		}
	}
	return ends, faults
}
