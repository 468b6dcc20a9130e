package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/lock"
)

// protocolByte of a workload's lock is not held by the controllers of earlier releases.
const protocolByte lock.Byte = 3

// outdate makes the workload's controller look like one of another release, and returns its pid.
func (s subject) outdate() (pid int) {
	name := s.Path("state/workloads/" + s.Name + "/lock")
	holders := lock.Holders(name)
	s.Equal(fmt.Sprint(len(holders)), "1")
	pidfd, err := unix.PidfdOpen(holders[0], 0)
	s.Must(err)
	defer func() { _ = unix.Close(pidfd) }()
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", holders[0]))
	for _, link := range links {
		if target, _ := os.Readlink(link); target != name {
			continue
		}
		number, _ := strconv.Atoi(filepath.Base(link))
		fd, err := unix.PidfdGetfd(pidfd, number, 0)
		s.Must(err)
		file := os.NewFile(uintptr(fd), name)
		protocolByte.Release(file)
		s.Must(file.Close())
	}
	s.Contains(s.Do(0, "ps"), "Outdated")
	return holders[0]
}

func TestAnOutdatedControllerInTheForegroundIsStoppedBySignal(t *testing.T) {
	s := newSubject(t, deployment("replicas: 1", template(`trap '' TERM; touch /v/up; IDLE`, "", "")))
	s.Start()
	s.AwaitFile("v/up")
	s.outdate()
	s.Contains(s.Do(125, "scale", s.Name, "2"), "runs in the foreground of an earlier podinit release")
	s.Do(0, "stop", "--grace", "0.1", s.Name)
	s.Equal(fmt.Sprint(s.Wait(), s.inits()), "0 map[]")
}
