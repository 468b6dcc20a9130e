package reaper

import (
	"cmp"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/internal/order"
	"podinit/internal/procstat"
)

// An Entry is what /proc says of a live process.
type Entry procstat.Stat

// Find reads the entry of one process. It is empty if the process has been reaped.
func Find(pid int) (e Entry, live bool) {
	stat, err := procstat.Read(pid)
	return Entry(stat), err == nil && !stat.Ended
}

// open returns a pidfd, unless the process has gone.
func (e Entry) open() (pidfd int, ok bool) {
	pidfd, err := unix.PidfdOpen(e.Pid, 0)
	if err != nil {
		return -1, false
	}
	if now, _ := Find(e.Pid); now.StartTime != e.StartTime {
		_ = unix.Close(pidfd)
		return -1, false
	}
	return pidfd, true
}

// Signal signals the process. It never reaches another process that has taken the pid.
func (e Entry) Signal(signal unix.Signal) {
	if pidfd, ok := e.open(); ok {
		_ = unix.PidfdSendSignal(pidfd, signal, nil, 0)
		_ = unix.Close(pidfd)
	}
}

// Await blocks until the process has ended. It reports false if it could not wait.
func (e Entry) Await() bool {
	pidfd, ok := e.open()
	if !ok {
		now, live := Find(e.Pid)
		return !live || now.StartTime != e.StartTime
	}
	_ = unix.SetNonblock(pidfd, true)
	file := os.NewFile(uintptr(pidfd), "pidfd")
	defer func() { _ = file.Close() }()
	raw, err := file.SyscallConn()
	return err == nil && raw.Read(func(uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		return ready > 0
	}) == nil
}

// A Census lists the live processes, by pid.
type Census map[int]Entry

// SeesItself reports whether /proc is mounted, and is of this pid namespace.
func SeesItself() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

// TakeCensus reads the entry of every live process. It finds none unless SeesItself.
func TakeCensus() Census {
	if !SeesItself() {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	all := Census{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if e, live := Find(pid); live {
				all[pid] = e
			}
		}
	}
	// A process whose parent ended during the count has another by now.
	for pid, e := range all {
		if _, known := all[e.Parent]; !known && e.Parent != 0 {
			if now, live := Find(pid); live {
				all[pid] = now
			}
		}
	}
	return all
}

// Trees lists each process for which isRoot holds, and its descendants, oldest first.
func (c Census) Trees(isRoot func(Entry) bool) (members []Entry) {
	for _, e := range c {
		// Reused pids could make a cycle.
		ancestor, known := e, true
		for depth := 0; known && depth < len(c); depth++ {
			if isRoot(ancestor) {
				members = append(members, e)
				break
			}
			ancestor, known = c[ancestor.Parent]
		}
	}
	order.By(members, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.StartTime, b.StartTime), a.Pid-b.Pid)
	})
	return members
}
