package reaper

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// kinship is what /proc says of a live process. began tells two holders of a pid apart.
type kinship struct {
	parent, session int
	began           string
	exiting         bool
}

func kinshipOf(pid int) (k kinship, live bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name, in brackets, may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, parent, session, flags, startTime = 0, 1, 3, 6, 19
	if len(fields) <= startTime || fields[state][0] == 'Z' {
		return k, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(string(fields[field]))
		return n
	}
	const exitingFlag = 4 // PF_EXITING
	return kinship{number(parent), number(session), string(fields[startTime]), number(flags)&exitingFlag != 0}, true
}

// Exiting reports whether the process has begun to end, or has ended.
func (p *Process) Exiting() bool {
	k, live := kinshipOf(p.pid)
	select {
	case <-p.done:
		return true
	default:
		return k.exiting || !live
	}
}

// KillTree kills a session leader, its descendants, and whatever else is in its
// session. Only a process that has left both is missed.
func (p *Process) KillTree() {
	// While the leader is stopped it forks no more, and its children stay its own.
	p.Signal(int(unix.SIGSTOP))
	defer p.KillGroup()
	// Past this, what still forks is left to the app's own limits.
	const rounds = 8
	killed := map[int]bool{p.pid: true}
	for round, more := 0, true; more && round < rounds; round++ {
		select {
		case <-p.done:
			return
		default:
			more = p.killKin(killed)
		}
	}
}

func (p *Process) killKin(killed map[int]bool) (found bool) {
	entries, _ := os.ReadDir("/proc")
	all := map[int]kinship{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if k, live := kinshipOf(pid); live {
				all[pid] = k
			}
		}
	}
	for pid, k := range all {
		ancestor := k
		for depth := 0; ancestor.parent != 0 && ancestor.session != p.pid && depth < len(all); depth++ {
			ancestor = all[ancestor.parent]
		}
		if killed[pid] || ancestor.session != p.pid {
			continue
		}
		killed[pid], found = true, true
		if pidfd, err := unix.PidfdOpen(pid, 0); err == nil {
			if now, _ := kinshipOf(pid); now.began == k.began {
				_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
			}
			_ = unix.Close(pidfd)
		}
	}
	return found
}
