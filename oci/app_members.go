package oci

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// members are an app's processes: those of its cgroup, or else of its mount namespace.
type members interface {
	Signal(signal unix.Signal)
	// Kill reports whether a cgroup has to be renewed.
	Kill() (spent bool)
	AwaitEmpty()
	Any() bool
}

// namespaceMembers finds processes in the pod's /proc, for a pod with no cgroup.
// Leaving a mount namespace takes SYS_ADMIN or a seccomp profile that allows it.
type namespaceMembers struct {
	mu sync.Mutex
	// namespace is held open, so that no other can get its inode.
	namespace *os.File
	inode     uint64
}

// follow takes over the descriptor of the app's newest mount namespace.
func (m *namespaceMembers) follow(fd int) error {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	m.forget()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.namespace, m.inode = os.NewFile(uintptr(fd), "mnt"), stat.Ino
	return err
}

func (m *namespaceMembers) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.namespace != nil {
		_ = m.namespace.Close()
	}
	m.namespace, m.inode = nil, 0
}

// holds reports whether a process is in the app's mount namespace. It is not sure of one that has ended.
func (m *namespaceMembers) holds(pid string) (member, sure bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var stat unix.Stat_t
	if unix.Stat("/proc/"+pid+"/ns/mnt", &stat) == nil {
		return stat.Ino == m.inode, true
	}
	// Its first thread may be the only one to have ended.
	for _, thread := range numberedEntries("/proc/" + pid + "/task") {
		if unix.Stat("/proc/"+pid+"/task/"+thread+"/ns/mnt", &stat) == nil {
			return stat.Ino == m.inode, true
		}
	}
	return false, false
}

func numberedEntries(dir string) []string {
	file, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	names, _ := file.Readdirnames(0)
	return slices.DeleteFunc(names, func(name string) bool { return strings.Trim(name, "0123456789") != "" })
}

// each visits a pidfd of every member. ended are the pids that could not be judged.
func (m *namespaceMembers) each(visit func(pidfd int)) (found bool, ended []string) {
	for _, name := range numberedEntries("/proc") {
		if member, sure := m.holds(name); !sure {
			ended = append(ended, name)
		} else if member && name != "1" {
			found = true
			pid, _ := strconv.Atoi(name)
			pidfd, err := unix.PidfdOpen(pid, 0)
			if err != nil {
				continue
			}
			// Asked again, since the pid could have passed to another app's process.
			if member, _ := m.holds(name); member {
				visit(pidfd)
			}
			_ = unix.Close(pidfd)
		}
	}
	return found, ended
}

// maxDoubts bounds the passes that only other apps' short-lived processes cause.
const maxDoubts = 16

// untilNone repeats each. A process that ended during a pass may have left a
// child that the pass did not list, so that calls for another too.
func (m *namespaceMembers) untilNone(visit func(pidfd int)) {
	var before []string
	for doubts := 0; doubts < maxDoubts; doubts++ {
		found, ended := m.each(visit)
		if found {
			doubts = 0
		} else if slices.Equal(ended, before) {
			return
		}
		before = ended
	}
}

func (m *namespaceMembers) Signal(signal unix.Signal) {
	m.each(func(pidfd int) { _ = unix.PidfdSendSignal(pidfd, signal, nil, 0) })
}

func (m *namespaceMembers) Any() bool {
	found, _ := m.each(func(int) {})
	return found
}

func (m *namespaceMembers) Kill() (spent bool) {
	// All at once first, so that none goes on forking while another is awaited.
	m.Signal(unix.SIGKILL)
	m.untilNone(func(pidfd int) {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
		awaitExit(pidfd)
	})
	return false
}

func (m *namespaceMembers) AwaitEmpty() {
	m.untilNone(awaitExit)
	m.forget()
}

func awaitExit(pidfd int) {
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, -1)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
