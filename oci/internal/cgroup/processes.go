package cgroup

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/spawn"
)

// Join has the plan's child start in g. Call release after the fork.
func (g Group) Join(plan *spawn.Plan) (release func(), err error) {
	var fds []int
	release = func() { closeAll(fds) }
	for _, d := range g {
		// A thread that moves itself takes no global lock.
		file, flags := "tasks", unix.O_WRONLY
		if d.V2 {
			file, flags = ".", unix.O_RDONLY|unix.O_DIRECTORY
		}
		fd, err := d.open(file, flags)
		if err != nil {
			release()
			return nil, err
		}
		fds = append(fds, fd)
		if d.V2 {
			plan.StartIn(fd)
		} else {
			plan.Write("join the "+d.Mount+" cgroup", fd, "0")
		}
	}
	return release, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// tracker is the hierarchy that says which processes are in g.
func (g Group) tracker() Dir {
	if d := g.unified(); d != nil {
		return *d
	}
	return g[0]
}

// Any reports whether g holds a process.
func (g Group) Any() bool { return len(g.tracker().pids()) > 0 }

// pids lists the processes in d and below it, sorted.
func (d Dir) pids() (pids []int) {
	text, _ := d.read("cgroup.procs")
	for word := range strings.FieldsSeq(text) {
		// One outside this pid namespace shows as 0.
		if pid, _ := strconv.Atoi(word); pid > 0 {
			pids = append(pids, pid)
		}
	}
	for _, child := range d.children() {
		pids = append(pids, child.pids()...)
	}
	slices.Sort(pids)
	return pids
}

// pidfdBatch bounds the descriptors that one call holds. If they ran out, no process would be found.
func pidfdBatch() int {
	const most, share = 64, 16
	limit := unix.Rlimit{Cur: most * share}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(max(limit.Cur/share, 1), most))
}

// eachProcess visits a pidfd of each process now in g, and reports whether
// there were any. A pid that is still listed after its pidfd was opened cannot
// have passed to a stranger.
func (g Group) eachProcess(visit func(pidfds []int)) bool {
	d := g.tracker()
	all := d.pids()
	for batch := range slices.Chunk(all, pidfdBatch()) {
		opened := make(map[int]int, len(batch))
		for _, pid := range batch {
			if fd, err := unix.PidfdOpen(pid, 0); err == nil {
				opened[pid] = fd
			}
		}
		var members []int
		listed := d.pids()
		for pid, fd := range opened {
			if _, found := slices.BinarySearch(listed, pid); found {
				members = append(members, fd)
			} else {
				_ = unix.Close(fd)
			}
		}
		visit(members)
		closeAll(members)
	}
	return len(all) > 0
}

func signalAll(pidfds []int, signal unix.Signal) {
	for _, fd := range pidfds {
		_ = unix.PidfdSendSignal(fd, signal, nil, 0)
	}
}

func awaitAll(pidfds []int) {
	for _, fd := range pidfds {
		await(fd, unix.POLLIN)
	}
}

func await(fd int, events int16) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// Signal signals each process in g once.
func (g Group) Signal(signal unix.Signal) {
	g.eachProcess(func(pidfds []int) { signalAll(pidfds, signal) })
}

// Kill kills every process in g. If it reports spent, Renew must come before
// the next Join: some kernels kill a child born in a cgroup that was once killed.
func (g Group) Kill() (spent bool) {
	if d := g.unified(); d != nil {
		if len(d.pids()) == 0 || g.killFew() {
			return false
		}
		if d.write("cgroup.kill", "1") == nil {
			return true
		}
	}
	// Without cgroup.kill, forbid forks, or a fork loop could outrun the kills.
	if d := g.with(Pids); d != nil {
		if limit, err := d.read("pids.max"); err == nil && d.write("pids.max", "0") == nil {
			defer func() { _ = d.write("pids.max", limit) }()
		}
	}
	for g.eachProcess(func(pidfds []int) { signalAll(pidfds, unix.SIGKILL); awaitAll(pidfds) }) {
	}
	return false
}

// killFew reports whether one round of signals has soon emptied g. That saves a restart the new cgroup
// that cgroup.kill calls for, and a wait on cgroup.events, whose notice the kernel may hold back for 10
// ms.
func (g Group) killFew() bool {
	const few, timeout = 16, 10 * time.Millisecond
	d := g.tracker()
	if len(d.pids()) > few {
		return false
	}
	deadline := time.Now().Add(timeout)
	g.eachProcess(func(pidfds []int) {
		signalAll(pidfds, unix.SIGKILL)
		for _, fd := range pidfds {
			awaitExitBy(fd, deadline)
		}
	})
	events, _ := d.read("cgroup.events")
	return field(events, "populated") == "0"
}

func awaitExitBy(pidfd int, deadline time.Time) {
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		left := unix.NsecToTimespec(int64(max(time.Until(deadline), 0)))
		_, err = unix.Ppoll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, &left, nil)
	}
}

// Renew replaces g's empty v2 directory. Its settings must be made again.
func (g Group) Renew() error {
	if err := g.unified().remove(); err != nil {
		return err
	}
	return g.Create()
}

// AwaitEmpty blocks until g holds no process, not even one that is exiting
// and still has its sockets open.
func (g Group) AwaitEmpty() {
	if d := g.unified(); d != nil {
		if events, err := d.open("cgroup.events", unix.O_RDONLY); err == nil {
			defer func() { _ = unix.Close(events) }()
			for {
				if text, _ := readAll(events); field(text, "populated") != "1" {
					return
				}
				await(events, unix.POLLPRI)
			}
		}
	}
	for g.eachProcess(awaitAll) {
	}
}
