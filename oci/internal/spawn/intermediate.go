package spawn

// #include "child.h"
import "C"

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Split has the steps so far taken before the fork. It is for ForkThrough.
func (p *Plan) Split() { p.split = len(p.steps) }

// Shed closes the descriptors that earlier steps have used, but for those in keep.
func (p *Plan) Shed(keep ...int) {
	for _, fd := range slices.Compact(slices.Sorted(slices.Values(p.used))) {
		if fd >= 3+p.placed && !slices.Contains(keep, fd) {
			p.Try(unix.SYS_CLOSE, uintptr(fd))
		}
	}
}

// PauseToReceive is Pause until Child.ResumeWith, whose descriptors take the
// place of these. If withVariable, its variable joins the environment.
func (p *Plan) PauseToReceive(fds [3]int, withVariable bool) {
	text := p.String(string(make([]byte, maxVariableBytes)))
	if withVariable {
		p.late = append(p.late, text)
	}
	p.Call("pause", C.SPAWN_PAUSE, text, maxVariableBytes)
	for i, fd := range fds {
		p.Call("receive a descriptor", unix.SYS_DUP3, uintptr(i), p.FD(fd), unix.O_CLOEXEC)
	}
}

const maxVariableBytes = unix.PathMax

// ResumeWith ends a PauseToReceive. The variable must not be empty.
func (c *Child) ResumeWith(fds [3]int, variable string) error {
	if len(variable) > maxVariableBytes {
		return fmt.Errorf("%.20s...: the variable is too long", variable)
	}
	return unix.Sendmsg(int(c.link.Fd()), []byte(variable), unix.UnixRights(fds[:]...), nil, unix.MSG_NOSIGNAL)
}

// AwaitByte has the child do without its parent from here on, and go on once it
// can read from fd. It then tells of a failure on stderr, after subject. It is
// for ForkThrough. With asRunc the child then exits 255, and otherwise as a shell would.
func (p *Plan) AwaitByte(fd int, subject string, asRunc bool) {
	var manner uintptr
	if asRunc {
		manner = 1
	}
	p.Call("", C.SPAWN_AWAIT, p.FD(fd), p.String(subject+": "), manner)
}

// ForkThrough is Fork for a caller whose binary, memory and root must stay out of the child's reach. It
// starts binary, a sealed copy of this program, as an intermediate process that runs no Go. That takes the
// steps before the Split, and forks the child as a sibling, so the child is still the caller's to reap.
func (p *Plan) ForkThrough(binary *os.File, name string) (*Child, error) {
	if p.cgroup != nil {
		p.FD(*p.cgroup)
	}
	child, theirs, err := p.link()
	if err != nil {
		return nil, err
	}
	child.intermediate, err = p.startIntermediate(int(binary.Fd()), name, theirs)
	_ = unix.Close(theirs)
	if err == nil {
		err = child.awaitBirth(p.split)
	}
	if err != nil {
		child.Close()
		return nil, err
	}
	return child, nil
}

// startIntermediate executes binary with the plan in a memfd, which a constructor in child.c carries out.
func (p *Plan) startIntermediate(binary int, name string, link int) (pid int, err error) {
	header := bytesOf([]C.struct_spawn_script{{
		flags: C.uint64_t(p.Namespaces), cgroup: C.int32_t(p.cgroupFD()), link: C.int32_t(link),
		split: C.int32_t(p.split), count: C.int32_t(len(p.steps)),
	}})
	script := make([]byte, len(header)+p.size())
	p.layOut(script[copy(script, header):], C.SPAWN_SCRIPT_ADDRESS+uintptr(len(header)))
	file, err := unix.MemfdCreate("plan", unix.MFD_CLOEXEC)
	if err == nil {
		defer func() { _ = unix.Close(file) }()
		_, err = unix.Write(file, script)
	}
	if err != nil {
		return 0, fmt.Errorf("write the new process's plan: %w", err)
	}
	// Each descriptor keeps its number, and -1 closes one.
	kept := append(p.used, 0, 1, 2, binary, file)
	files := slices.Repeat([]uintptr{^uintptr(0)}, slices.Max(kept)+1)
	for _, fd := range kept {
		files[fd] = uintptr(fd)
	}
	pid, err = syscall.ForkExec("/proc/self/fd/"+strconv.Itoa(binary), []string{name},
		&syscall.ProcAttr{Files: files, Env: []string{C.SPAWN_SCRIPT_VARIABLE + "=" + strconv.Itoa(file)}})
	if err != nil {
		return 0, fmt.Errorf("start a sealed copy of podinit: %w", err)
	}
	return pid, nil
}

// awaitBirth learns the pid. The child's first report may overtake it.
func (c *Child) awaitBirth(split int) error {
	var early *report
	for {
		switch got, err := c.next(); {
		case err != nil:
			return err
		case got.step == C.SPAWN_BORN:
			c.Pid, c.early = int(got.errno), early
			return nil
		case got.step == C.SPAWN_FORK_STEP || got.step >= 0 && int(got.step) < split:
			return c.explain(got)
		default:
			early = &got
		}
	}
}
