package reaper

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// An Entry is what /proc says of a live process.
type Entry struct {
	Pid, Parent, Group, Session int
	// Began is in clock ticks since boot. It tells two holders of a pid apart.
	Began int64
	// Ticks is the CPU time of the process and of the children that it has reaped.
	Ticks, ResidentPages int64

	exiting bool
}

// Find reads the entry of one process.
func Find(pid int) (e Entry, live bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name, in brackets, may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, parent, group, session, flags, firstTime, threads, startTime, resident = 0, 1, 2, 3, 6, 11, 17, 19, 21
	if len(fields) <= resident {
		return e, false
	}
	number := func(field int) int64 {
		n, _ := strconv.ParseInt(string(fields[field]), 10, 64)
		return n
	}
	const exitingFlag = 4 // PF_EXITING
	e = Entry{
		Pid:     pid,
		Parent:  int(number(parent)),
		Group:   int(number(group)),
		Session: int(number(session)),
		Began:   number(startTime),
		Ticks: number(
			firstTime,
		) + number(
			firstTime+1,
		) + number(
			firstTime+2,
		) + number(
			firstTime+3,
		),
		ResidentPages: number(resident),
		exiting:       number(flags)&exitingFlag != 0,
	}
	// A process whose first thread has ended looks like a zombie too.
	return e, fields[state][0] != 'Z' || number(threads) > 1
}

// open returns a pidfd, unless the process has gone.
func (e Entry) open() (pidfd int, ok bool) {
	pidfd, err := unix.PidfdOpen(e.Pid, 0)
	if err != nil {
		return -1, false
	}
	if now, _ := Find(e.Pid); now.Began != e.Began {
		_ = unix.Close(pidfd)
		return -1, false
	}
	return pidfd, true
}

// Signal never reaches another process that has taken the pid.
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
		return !live || now.Began != e.Began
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

// TakeCensus finds none unless SeesItself.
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
	slices.SortFunc(members, func(a, b Entry) int {
		if a.Began != b.Began {
			return int(a.Began - b.Began)
		}
		return a.Pid - b.Pid
	})
	return members
}
