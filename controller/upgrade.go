package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/parent"
	"podinit/internal/full"
)

// protocol is what a controller prints if it is given protocolQuery in place of a namespace. A controller moves only
// to a program that prints the same, and so can take over from it under the same parent.
const (
	protocol      = "podinit controller 1"
	protocolQuery = "protocol?"
)

const (
	// settleTime lets an installer finish with the file, as by its chmod, before it is tried.
	settleTime = 100 * time.Millisecond
	// trialTimeout bounds the trial run of a new program.
	trialTimeout = 30 * time.Second
)

// A programWatch notices when the file that the controller was executed from has been replaced.
type programWatch struct {
	parent *parent.Link
	path   string
	// installed gets a value once the parent has a new program to start controllers from.
	installed chan struct{}
}

var errSameProgram = errors.New("the program has not changed")

// keptPath is the name under which the parent keeps a file in memory that holds the program's path. The kernel's
// own record follows the file, which an installer may move aside.
const keptPath = "path"

func newProgramWatch(link *parent.Link) *programWatch {
	w := &programWatch{parent: link, installed: make(chan struct{}, 1)}
	if fd, found := link.Take(keptPath); found {
		text := make([]byte, unix.PathMax)
		size, _ := unix.Pread(fd, text, 0)
		_ = unix.Close(fd)
		w.path = string(text[:max(size, 0)])
		return w
	}
	w.path, _ = os.Executable()
	if fd, err := unix.MemfdCreate(keptPath, unix.MFD_CLOEXEC); err == nil {
		_, _ = unix.Write(fd, []byte(w.path))
		_ = link.Keep(keptPath, fd)
		_ = unix.Close(fd)
	}
	return w
}

// watch returns once it has installed a new program, or if the directory cannot be watched.
func (w *programWatch) watch(warn func(error)) {
	changes, err := watchDir(filepath.Dir(w.path))
	if err != nil {
		warn(fmt.Errorf("the controller will not notice an upgrade of podinit: %w", err))
	} else {
		defer func() { _ = changes.Close() }()
	}
	events := make([]byte, 4096)
	for {
		err := w.install()
		if err == nil {
			w.installed <- struct{}{}
			return
		}
		if !errors.Is(err, errSameProgram) && !errors.Is(err, os.ErrNotExist) {
			warn(fmt.Errorf("the controller stays with its program, and does not move to %s: %w", w.path, err))
		}
		for isOurs := false; !isOurs; {
			size, err := changes.Read(events)
			if err != nil {
				return
			}
			isOurs = strings.Contains(string(events[:size]), filepath.Base(w.path)+"\x00")
		}
		time.Sleep(settleTime)
	}
}

// watchDir returns a file from which the changes to a directory's entries are read.
func watchDir(dir string) (*os.File, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init", err)
	}
	const changes = unix.IN_MOVED_TO | unix.IN_CREATE | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB
	if _, err := unix.InotifyAddWatch(fd, dir, changes); err != nil {
		_ = unix.Close(fd)
		return nil, &os.PathError{Op: "watch", Path: dir, Err: err}
	}
	return os.NewFile(uintptr(fd), "changes"), nil
}

// install gives the parent the file that is at the path now, if that is another program which can take over.
func (w *programWatch) install() error {
	program, err := os.OpenFile(w.path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer func() { _ = program.Close() }()
	var own, found, dir unix.Stat_t
	err = errors.Join(
		unix.Stat("/proc/self/exe", &own),
		unix.Fstat(int(program.Fd()), &found),
		unix.Stat(filepath.Dir(w.path), &dir),
	)
	switch isOurs := int(found.Uid) == os.Geteuid(); {
	case err != nil:
		return err
	case own.Dev == found.Dev && own.Ino == found.Ino:
		return errSameProgram
	case !isOurs && (found.Uid != own.Uid || dir.Mode&unix.S_IWOTH != 0):
		return errors.New("another user may have put it there")
	}
	if err := tryProgram(program); err != nil {
		return err
	}
	return w.parent.Keep(parent.Program, int(program.Fd()))
}

// tryProgram runs the file, and fails unless it is a whole podinit that speaks this controller's protocol.
func tryProgram(program *os.File) error {
	env, err := full.Environ("a controller", os.Environ())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/proc/self/fd/3", parent.ControllerCommand, protocolQuery)
	cmd.Args[0], cmd.Env, cmd.ExtraFiles = "podinit", env, []*os.File{program}
	said, err := cmd.Output()
	if err != nil || strings.TrimSpace(string(said)) != protocol {
		return errors.New("it is damaged, or a release that cannot take over")
	}
	return nil
}
