// Package spawn forks a child that makes a prepared list of syscalls and then
// execs. No Go code runs in the child, and this program is not executed again.
package spawn

// #include "child.h"
import "C"

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A Plan is what a child will do, in order. It serves one Fork.
type Plan struct {
	// Namespaces are the CLONE_NEW* flags of the fork.
	Namespaces uint64
	// PidVariable, if set, is added to the environment with the child's pid.
	PidVariable string
	// SharesMemory has the child run in this process's memory until it execs, and Fork wait for that. It
	// saves most of a fork, but is only for a child that does not pause, joins no cgroup, and that no app
	// can see until then.
	SharesMemory bool

	room
	labels []string
	// links are the places at which the data holds addresses itself.
	links []int
	// used are the descriptors that the steps need; the child closes the rest.
	used   []int
	cgroup *int
	// placed counts the descriptors from 3 up that Place will overwrite.
	placed int
	// split counts the steps that an intermediate process takes before it forks.
	split int
	// late are variables whose text the child will receive.
	late []uintptr
}

// Call adds a syscall. The label says what it does, for an error message.
func (p *Plan) Call(label string, number int, args ...uintptr) {
	step := C.struct_spawn_step{number: C.long(number)}
	for i, arg := range args {
		step.args[i] = C.ulong(arg)
	}
	p.takeRoom()
	p.steps = append(p.steps, step)
	p.labels = append(p.labels, label)
}

// A room is the memory of a plan. It is used again, since PID 1's peak would else show that of every plan.
type room struct {
	steps []C.struct_spawn_step
	// data is what the steps point to, and block has both as the child gets them.
	data, block []byte
}

// These are enough for an app's plan.
const usualSteps, usualData = 96, 4 << 10

var freeRooms = make(chan room, 4)

// takeRoom does nothing if the plan has one.
func (p *Plan) takeRoom() {
	if p.steps != nil {
		return
	}
	p.labels = make([]string, 0, usualSteps)
	select {
	case p.room = <-freeRooms:
	default:
		p.room = room{steps: make([]C.struct_spawn_step, 0, usualSteps), data: make([]byte, 0, usualData)}
	}
}

// releaseRoom follows the fork. A room that a large environment has stretched is not kept.
func (p *Plan) releaseRoom() {
	if cap(p.data) <= 4*usualData {
		select {
		case freeRooms <- room{p.steps[:0], p.data[:0], p.block[:0]}:
		default:
		}
	}
	p.room = room{}
}

// Try adds a syscall whose failure does not matter.
func (p *Plan) Try(number int, args ...uintptr) {
	p.Call("", number, args...)
	p.steps[len(p.steps)-1].optional = 1
}

// FD makes a descriptor an argument. It is closed at exec.
func (p *Plan) FD(fd int) uintptr {
	p.used = append(p.used, fd)
	return uintptr(fd)
}

// Write adds a write of text to a descriptor.
func (p *Plan) Write(label string, fd int, text string) {
	p.Call(label, unix.SYS_WRITE, p.FD(fd), p.String(text), uintptr(len(text)))
}

// StartIn has the child born in the cgroup v2 directory that fd refers to.
func (p *Plan) StartIn(fd int) { p.cgroup = &fd }

// Pause has the child wait at this point until Child.Resume.
func (p *Plan) Pause() { p.Call("pause", C.SPAWN_PAUSE) }

// Exec executes the first of paths that exists, as execvp does.
func (p *Plan) Exec(paths, argv, env []string) {
	environment := p.environment(env)
	p.Call(execLabel, C.SPAWN_EXEC, p.strings(paths), p.strings(argv), environment)
}

func (p *Plan) environment(env []string) uintptr {
	made := p.late
	if p.PidVariable != "" {
		const pidDigits = 10
		variable := p.String(p.PidVariable + "=" + string(make([]byte, pidDigits)))
		p.Call("", C.SPAWN_PID, variable+uintptr(len(p.PidVariable)+1))
		made = append(made, variable)
	}
	return p.strings(env, made...)
}

// Place gives the new program these descriptors as 3, 4 and so on. Each must be
// numbered above that range, as must any that a later step uses.
func (p *Plan) Place(fds []int) {
	p.placed = len(fds)
	for i, fd := range fds {
		p.Call("pass a descriptor", unix.SYS_DUP3, p.FD(fd), uintptr(3+i), 0)
	}
}

// ExecFile executes an open file.
func (p *Plan) ExecFile(fd int, argv, env []string) {
	environment := p.environment(env)
	p.Call(execLabel, unix.SYS_EXECVEAT, p.FD(fd), p.String(""), p.strings(argv), environment, unix.AT_EMPTY_PATH)
}

// Inherit keeps a descriptor open, under its number, in the new program.
func (p *Plan) Inherit(fd int) {
	p.Call("pass a descriptor", unix.SYS_FCNTL, p.FD(fd), unix.F_SETFD, 0)
}

// closeUnused has the child first close each descriptor that no step uses. A child that
// stalled while it held a copy of another's link would stall that start too.
func (p *Plan) closeUnused() {
	others := len(p.steps)
	const label, lastFD = "close descriptors", 1<<32 - 1
	next := 3
	for _, fd := range slices.Sorted(slices.Values(p.used)) {
		if fd > next {
			p.Call(label, unix.SYS_CLOSE_RANGE, uintptr(next), uintptr(fd-1), 0)
		}
		next = max(next, fd+1)
	}
	p.Call(label, unix.SYS_CLOSE_RANGE, uintptr(next), lastFD, 0)
	p.Call(label, unix.SYS_CLOSE_RANGE, 3, lastFD, unix.CLOSE_RANGE_CLOEXEC)
	p.split += len(p.steps) - others
	moveToFront(p.steps, others)
	moveToFront(p.labels, others)
}

// moveToFront rotates list in place, so that it begins with what was at index from.
func moveToFront[T any](list []T, from int) {
	slices.Reverse(list[:from])
	slices.Reverse(list[from:])
	slices.Reverse(list)
}

// InheritedLimit is a resource limit as it was when this program was started.
func InheritedLimit(resource int) unix.Rlimit {
	limit := C.spawn_inherited_limit(C.int(resource))
	return unix.Rlimit{Cur: uint64(limit.rlim_cur), Max: uint64(limit.rlim_max)}
}
