package shim

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func namespacePath(pid int, kind string) string { return fmt.Sprintf("/proc/%d/ns/%s", pid, kind) }

// parseNamespacePath is the reverse of namespacePath.
func parseNamespacePath(path string) (pid int, kind string, ok bool) {
	rest, inProc := strings.CutPrefix(path, "/proc/")
	number, kind, found := strings.Cut(rest, "/ns/")
	pid, err := strconv.Atoi(number)
	return pid, kind, inProc && found && err == nil
}

// taskKnownBy finds the task for which containerd may hold that pid. The service's lock must be held.
func (s *service) taskKnownBy(pid int) (known *task) {
	for _, t := range s.tasks {
		if t == nil {
			continue
		}
		t.mu.Lock()
		isCurrent, wasTold := t.process.Pid() == pid && !t.process.Ended(), slices.Contains(t.toldPids, pid)
		t.mu.Unlock()
		if isCurrent {
			return t
		}
		if wasTold {
			known = t
		}
	}
	return known
}

// A podNetwork is a Pod's network namespace, in which the server makes the sockets of probes and hooks.
type podNetwork struct{ own, pods *os.File }

func openPodNetwork(sandboxPid int) (*podNetwork, error) {
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	pods, err := os.Open(namespacePath(sandboxPid, "net"))
	if err != nil {
		return nil, errors.Join(err, own.Close())
	}
	return &podNetwork{own, pods}, nil
}

// close lets the namespace go.
func (n *podNetwork) close() { _, _ = n.own.Close(), n.pods.Close() }

// within calls work on a thread that is in the Pod's network.
func (n *podNetwork) within(work func()) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if err := enterNetwork(n.pods); err != nil {
			runtime.UnlockOSThread()
			done <- fmt.Errorf("enter the Pod's network: %w", err)
			return
		}
		work()
		// A thread that cannot return stays locked, and so ends with this goroutine.
		if enterNetwork(n.own) == nil {
			runtime.UnlockOSThread()
		}
		done <- nil
	}()
	return <-done
}

func enterNetwork(namespace *os.File) error {
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) { setErr = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(err, setErr)
}

// addresses returns the Pod's first address of each family, IPv4 first.
func (n *podNetwork) addresses() (found []string) {
	var all []net.Addr
	_ = n.within(func() { all, _ = net.InterfaceAddrs() })
	for _, wantsIPv4 := range []bool{true, false} {
		for _, address := range all {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && prefix.Addr().IsGlobalUnicast() && prefix.Addr().Is4() == wantsIPv4 {
				found = append(found, prefix.Addr().String())
				break
			}
		}
	}
	return found
}
