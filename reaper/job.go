package reaper

// #include "signals.h"
import "C"

import (
	"errors"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// StartJob runs the first of paths that exists, as execvp does, and as a shell
// would: in a process group of its own, with this process's descriptors and its
// place at the terminal. If it cannot be run, the error is a unix.Errno.
func (r *Reaper) StartJob(paths, argv, env []string) (*Process, error) {
	attributes := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	t := openTerminal()
	if t != nil && t.foreground() == unix.Getpgrp() {
		attributes.Sys.Foreground, attributes.Sys.Ctty = true, t.fd
	}
	job, err := r.spawn(func() (int, error) {
		failure := error(unix.ENOENT)
		for _, path := range paths {
			// Each try is a fork, which this saves.
			if errors.Is(unix.Access(path, unix.F_OK), unix.ENOENT) {
				continue
			}
			pid, err := syscall.ForkExec(path, argv, attributes)
			if errors.Is(err, unix.ENOEXEC) {
				pid, err = syscall.ForkExec("/bin/sh", slices.Concat([]string{"/bin/sh", path}, argv[1:]), attributes)
			}
			if errors.Is(err, unix.EACCES) {
				failure = err
			} else if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
				return pid, err
			}
		}
		return 0, failure
	}, &Process{terminal: t})
	if err != nil && t != nil {
		t.takeBack(0)
	}
	return job, err
}

// A terminal is this process's controlling one, while a job may have it.
type terminal struct {
	mu sync.Mutex
	fd int
	// held says that this process was in the foreground when it last looked.
	held bool
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		// A root may have no /dev.
		if fd, err = unix.FcntlInt(uintptr(unix.Stdin), unix.F_DUPFD_CLOEXEC, 3); err != nil {
			return nil
		}
	}
	t := &terminal{fd: fd}
	if t.foreground() < 0 {
		_ = unix.Close(fd)
		return nil
	}
	t.held = t.foreground() == unix.Getpgrp()
	return t
}

func (t *terminal) foreground() int {
	group, err := unix.IoctlGetUint32(t.fd, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return int(group)
}

// followStop shows a shell that the job has stopped, by stopping too, and
// continues the job afterwards. With no shell above, Ctrl-Z so does nothing.
func (t *terminal) followStop(job int, signal unix.Signal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if signal == unix.SIGSTOP || t.fd < 0 {
		return
	}
	ours := func() bool { return t.foreground() == unix.Getpgrp() || t.foreground() == job }
	if signal == unix.SIGTSTP || !ours() {
		C.reaper_suspend(C.int(signal))
	}
	t.held = ours()
	if t.held {
		C.reaper_give_terminal(C.int(t.fd), C.int(job))
	}
	// One that wants the terminal and cannot have it would only stop again.
	if t.held || signal == unix.SIGTSTP {
		_ = unix.Kill(-job, unix.SIGCONT)
	}
}

// takeBack leaves the terminal to whoever ran this process, such as a script.
// job is 0 if it could not be started.
func (t *terminal) takeBack(job int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.foreground()
	if t.held && (now == job || errors.Is(unix.Kill(-now, 0), unix.ESRCH)) {
		C.reaper_give_terminal(C.int(t.fd), C.int(unix.Getpgrp()))
	}
	_ = unix.Close(t.fd)
	t.fd = -1
}
