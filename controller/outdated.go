package controller

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/control"
	"podinit/internal/lock"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// Earlier releases gave each workload a controller of its own, which outlives an upgrade of podinit. No command talks
// to such a controller. That of a detached workload is replaced by the namespace's, which adopts its pods and ports.
// That of an attached workload cannot be, since its pods end with it and its caller waits for it. A signal stops it.

// protocolByte of the lock file is held by a controller that is not of such a release.
const protocolByte lock.Byte = 3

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

// takeOverOutdated kills a detached workload's outdated controller, if it has one, and keeps its ports open.
func (n *namespaceController) takeOverOutdated(dir store) error {
	w := dir.find()
	if w == nil || !w.outdated || w.err != nil || w.desired.Settings.Attached {
		return nil
	}
	pid, err := w.outdatedPid()
	if pid == 0 {
		return err
	}
	n.keepPortsOf(pid, w)
	_ = unix.Kill(pid, unix.SIGKILL)
	for deadline := time.Now().Add(exitTimeout); w.isOutdated(); time.Sleep(resendInterval) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%s %w, which SIGKILL did not end", w.desired.Workload, errOutdated)
		}
	}
	return nil
}

// keepPortsOf has the parent keep the listening sockets that a process has for a workload. That takes the right to
// trace the process. Without it, the ports are closed from the process's end until the adoption.
func (n *namespaceController) keepPortsOf(pid int, w *Workload) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(process) }()
	descriptors, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/fd")
	for _, entry := range descriptors {
		theirs, _ := strconv.Atoi(entry.Name())
		fd, err := unix.PidfdGetfd(process, theirs, 0)
		if err != nil {
			continue
		}
		for _, port := range w.desired.Ports() {
			if listensOn(fd, port) {
				_ = n.parent.Keep(w.keptPort(port.Address()), fd)
			}
		}
		_ = unix.Close(fd)
	}
}

// listensOn reports whether a descriptor is the listening socket of a published TCP port.
func listensOn(fd int, port manifest.Published) bool {
	listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	if listens == 0 {
		return false
	}
	bound := manifest.Published{Protocol: "TCP"}
	name, _ := unix.Getsockname(fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		bound.HostIP, bound.HostPort = netip.AddrFrom4(name.Addr).String(), name.Port
	case *unix.SockaddrInet6:
		bound.HostIP, bound.HostPort = netip.AddrFrom16(name.Addr).String(), name.Port
	default:
		return false
	}
	return overlap(bound, port)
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
