package controller

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"podinit/controller/internal/parent"
	"podinit/internal/control"
)

// keptWorkloads starts the names under which the parent keeps a workload's lock, socket and ports.
const keptWorkloads = "workload/"

// keptName is the parent's name for one of the workload's descriptors, or with "" the prefix of them all.
func (s store) keptName(name string) string { return keptWorkloads + s.name + "/" + name }

func (s store) keptPort(address string) string { return s.keptName("port/" + address) }

// listenIn returns the control socket that the parent keeps under a name. If there is none, it makes
// one in the directory, in place of that of an earlier parent, and has it kept.
func listenIn(dir string, link *parent.Link, name string) (*net.UnixListener, error) {
	if fd, found := link.Take(name); found {
		return unixListener(fd)
	}
	_ = os.Remove(filepath.Join(dir, control.Socket))
	listener, err := control.Listen(dir)
	if err != nil {
		return nil, err
	}
	var keepErr error
	raw, err := listener.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { keepErr = link.Keep(name, int(fd)) })
	}
	if err = errors.Join(err, keepErr); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// unixListener takes over the descriptor of a listening socket.
func unixListener(fd int) (*net.UnixListener, error) {
	file := os.NewFile(uintptr(fd), control.Socket)
	defer func() { _ = file.Close() }()
	opened, err := net.FileListener(file)
	if err != nil {
		return nil, fmt.Errorf("take over the control socket: %w", err)
	}
	listener, isUnix := opened.(*net.UnixListener)
	if !isUnix {
		return nil, errors.Join(errors.New("the control socket is no unix socket"), opened.Close())
	}
	return listener, nil
}
