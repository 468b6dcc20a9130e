package controller

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/control"
	"podinit/internal/lock"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// A controller outlives an upgrade of podinit, and is outdated if it speaks another protocol than this
// program does. No command talks to such a controller. That of a detached workload is killed and
// replaced, and its pods are adopted. That of an attached workload cannot be replaced, since its pods
// end with it and its caller waits for it. So a signal stops it, and its own program runs any other command.

// protocolByte of the lock file is held by a controller that speaks this program's protocol.
// A change to the protocol that an earlier controller would not understand takes the next byte.
const protocolByte lock.Byte = 2

var errOutdated = errors.New("has a controller of another podinit release")

// isOutdated reports whether the workload has a controller that speaks another protocol.
func (s store) isOutdated() bool {
	file, err := os.Open(s.path(lockFile))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	// A controller takes protocolByte first. The last test is for one that has ended since the first.
	return lifeByte.IsHeld(file) && !protocolByte.IsHeld(file) && lifeByte.IsHeld(file)
}

// outdatedPid returns the pid of the outdated controller, or 0 if there is none any more.
func (w *Workload) outdatedPid() (int, error) {
	// A controller that is starting or ending has the lock for a moment, but no socket.
	for deadline := time.Now().Add(dialTimeout); time.Now().Before(deadline); time.Sleep(resendInterval) {
		peer := w.socketOwner()
		// In this order, the peer cannot be a new controller that another command has started.
		if !w.isOutdated() {
			return 0, nil
		}
		// A pod that has the state root as a volume must not get its own program run on the host.
		if authorize(peer) == nil && peer.Pid > 0 {
			return int(peer.Pid), nil
		}
	}
	return 0, fmt.Errorf("%s %w, whose process cannot be found", w.desired.Workload, errOutdated)
}

// socketOwner returns the process that listens on the workload's socket, or nil.
func (w *Workload) socketOwner() *unix.Ucred {
	// The caller tries again, so the first failure is reason enough to give up.
	conn, err := control.Client{Dir: w.path(), Absent: func() error { return errOutdated }}.Dial()
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	return control.Peer(conn)
}

// killOutdated leaves a detached workload with no controller, or with one that is up to date.
func (w *Workload) killOutdated() error {
	pid, err := w.outdatedPid()
	if pid == 0 {
		return err
	}
	_ = unix.Kill(pid, unix.SIGKILL)
	for deadline := time.Now().Add(exitTimeout); w.isOutdated(); time.Sleep(resendInterval) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%s %w, which SIGKILL did not end", w.desired.Workload, errOutdated)
		}
	}
	return nil
}

// stopOutdated stops an attached workload as its caller would, and waits for the end.
func (w *Workload) stopOutdated(grace *time.Duration) error {
	pid, err := w.outdatedPid()
	if pid == 0 {
		return err
	}
	_ = unix.Kill(pid, unix.SIGTERM)
	// It may have been suspended, as by Ctrl-Z.
	_ = unix.Kill(pid, unix.SIGCONT)
	if grace != nil {
		// The controller gives each pod its own grace period, which only the pod can be told to cut short.
		defer time.AfterFunc(*grace, func() {
			for _, name := range w.LivePods() {
				go pods.Dismiss(pods.Find(w.root, name), time.Now(), true)
			}
		}).Stop()
	}
	w.AwaitController()
	return nil
}

// execOutdated has the program of an attached workload's controller run this command line, in place
// of this process. It returns no error if that controller has ended meanwhile.
func (w *Workload) execOutdated() error {
	pid, err := w.outdatedPid()
	if pid == 0 {
		return err
	}
	// The program is still there after an upgrade has replaced its file.
	program, err := os.Open("/proc/" + strconv.Itoa(pid) + "/exe")
	defer func() { _ = program.Close() }()
	if !w.isOutdated() {
		return nil
	}
	if err == nil {
		err = refillPipes(w.sources)
	}
	if err == nil {
		err = unix.Exec("/proc/self/fd/"+strconv.Itoa(int(program.Fd())), os.Args, os.Environ())
	}
	return fmt.Errorf("%s runs in the foreground of another podinit release, which cannot be given this command: %w; "+
		"use that release, or stop the workload and run it again", w.desired.Workload, err)
}

// refillPipes lets the next program read again the manifests that came from inherited descriptors.
func refillPipes(sources []manifest.Source) error {
	for _, source := range sources {
		fd, isInherited := inheritedDescriptor(source.File)
		if !isInherited {
			continue
		}
		if _, err := unix.Seek(fd, 0, unix.SEEK_SET); err == nil {
			continue
		}
		if err := fillPipe(fd, source.Text); err != nil {
			return fmt.Errorf("pass on %s: %w", source.File, err)
		}
	}
	return nil
}

// inheritedDescriptor returns the descriptor that a manifest's name stands for.
func inheritedDescriptor(name string) (fd int, found bool) {
	if name == "stdin" || name == "/dev/stdin" {
		return unix.Stdin, true
	}
	for _, dir := range []string{"/dev/fd/", "/proc/self/fd/"} {
		if number, found := strings.CutPrefix(name, dir); found {
			fd, err := strconv.Atoi(number)
			return fd, err == nil
		}
	}
	return 0, false
}

// fillPipe makes fd the reading end of a pipe that holds text and has no writer.
func fillPipe(fd int, text []byte) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closeAll([]*os.File{reader, writer})
	// Nothing reads until the next program runs, so the pipe must hold it all.
	if _, err := unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, len(text)); err != nil {
		return err
	}
	if _, err := writer.Write(text); err != nil {
		return err
	}
	return unix.Dup3(int(reader.Fd()), fd, 0)
}
