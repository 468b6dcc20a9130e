// Package parent is the small process above a namespace's controller, and the controller's link to it.
//
// The parent (parent.c) keeps descriptors by name, such as listening sockets, locks and the network namespace.
// When the controller dies, the parent starts another, which inherits them all. So a client waits in a
// socket's queue and is not refused.
package parent

// #include "parent.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/internal/full"
)

// Program is the name under which the parent keeps the file that it executes controllers from.
const Program = C.PARENT_PROGRAM

// These are the first arguments of a parent and of a controller.
const (
	command           = "__parent"
	ControllerCommand = C.PARENT_CONTROLLER_COMMAND
)

// Is reports whether a process is a parent.
func Is(pid int) bool {
	words, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return strings.HasPrefix(string(words), "podinit\x00"+command+"\x00")
}

// Start starts a parent that keeps nothing, and has no controller until Succeed asks for one. A controller
// gets the same arguments, and both write to the log.
func Start(arguments []string, log *os.File) (*Link, error) {
	env, err := full.Environ("a controller", os.Environ())
	if err != nil {
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket pair: %w", err)
	}
	theirs := os.NewFile(uintptr(ends[1]), "link")
	defer func() { _ = theirs.Close() }()
	link, err := newLink(ends[0])
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        append([]string{"podinit", command}, arguments...),
		Env:         append(env, C.PARENT_ROLE+"=3"),
		Dir:         "/",
		Stderr:      log,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	closeAllOnExec()
	if err := cmd.Start(); err != nil {
		link.Close()
		return nil, fmt.Errorf("start the controller's parent: %w", err)
	}
	go func() { _ = cmd.Wait() }()
	return link, nil
}

// closeAllOnExec keeps the parent from holding its caller's pipes and locks for as long as it runs.
func closeAllOnExec() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}

// Inherit returns the link of a controller that a parent has started. It must come before any child is started.
func Inherit() (*Link, error) {
	linkFD, linkErr := takeNumber(C.PARENT_LINK)
	tableFD, tableErr := takeNumber(C.PARENT_TABLE)
	crashes, crashesErr := takeNumber(C.PARENT_CRASHES)
	stopping, stoppingErr := takeNumber(C.PARENT_STOPPING)
	if errors.Join(linkErr, tableErr, crashesErr, stoppingErr) != nil {
		return nil, errors.New("only podinit itself starts a controller")
	}
	link, err := newLink(linkFD)
	if err != nil {
		return nil, err
	}
	link.Crashes, link.Stopping = crashes, stopping != 0
	table := os.NewFile(uintptr(tableFD), "kept")
	defer func() { _ = table.Close() }()
	text, err := io.ReadAll(io.NewSectionReader(table, 0, 1<<30))
	if err != nil {
		return nil, fmt.Errorf("read what the parent keeps: %w", err)
	}
	for line := range strings.Lines(string(text)) {
		number, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if fd, err := strconv.Atoi(number); err == nil {
			unix.CloseOnExec(fd)
			link.kept[name] = &descriptor{fd: fd}
		}
	}
	return link, nil
}

// takeNumber reads a variable, and keeps it from this process's children.
func takeNumber(variable string) (int, error) {
	defer func() { _ = os.Unsetenv(variable) }()
	return strconv.Atoi(os.Getenv(variable))
}

// newLink takes over one end of a socket pair.
func newLink(fd int) (*Link, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("link to the controller's parent: %w", err)
	}
	socket, isUnix := conn.(*net.UnixConn)
	if !isUnix {
		return nil, errors.Join(errors.New("the link to the controller's parent is no unix socket"), conn.Close())
	}
	link := &Link{
		socket:  socket,
		kept:    map[string]*descriptor{},
		answers: make(chan string, 1),
		lost:    make(chan struct{}),
	}
	go link.readAnswers()
	return link, nil
}
