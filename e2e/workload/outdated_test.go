package workload

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/lock"
)

// These are the bytes of a workload's lock that show a controller, and that show its protocol.
const lifeByte, protocolByte lock.Byte = 1, 2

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

func TestAnOutdatedControllerIsReplacedAndItsPodsAreKept(t *testing.T) {
	s := newSubject(t, "")
	address, manifest := s.freeAddress(), server("replicas: 2", "one")
	s.apply(0, manifest, "--wait", "-p", address+":8080")
	before := fmt.Sprint(s.inits())
	first := s.outdate()
	s.Equal(s.apply(0, manifest), "deployment/"+s.Name+" unchanged\n")
	s.Contains(s.Do(0, "ps"), "Available")
	s.Equal(fmt.Sprint(s.inits()), before)
	s.Equal(s.fetch(address), "one")
	if s.outdate() == first {
		s.Fatalf("the controller was not replaced")
	}
	s.Do(0, "stop", s.Name)
	s.Equal(fmt.Sprint(s.inits()), "map[]")
}

func TestAnOutdatedControllerInTheForegroundIsStoppedBySignal(t *testing.T) {
	s := newSubject(t, deployment("replicas: 1", template(`trap '' TERM; touch /v/up; IDLE`, "", "")))
	s.Start()
	s.AwaitFile("v/up")
	s.outdate()
	s.Do(0, "stop", "--grace", "0.1", s.Name)
	s.Equal(fmt.Sprint(s.Wait(), s.inits()), "0 map[]")
}

// echoVariable makes the test's own program stand for another release. It then prints what it is given.
const echoVariable = "PODINIT_TEST_ECHO"

func init() {
	if os.Getenv(echoVariable) != "" {
		stdin, _ := io.ReadAll(os.Stdin)
		fmt.Printf("%q %s", os.Args[1:], stdin)
		os.Exit(0)
	}
}

func TestAnOutdatedControllerInTheForegroundGetsTheCommandLine(t *testing.T) {
	manifest := idlers("replicas: 0", "one")
	s := newSubject(t, manifest)
	s.Start()
	dir := s.Path("state/workloads/" + s.Name)
	s.AwaitFile("state/workloads/" + s.Name + "/progress.json")
	s.Must(s.Command("wait", "--for", "ready", s.Name).Run())
	s.Signal(unix.SIGKILL)
	s.Wait()

	// This process takes the controller's place.
	held, err := lock.Claim(dir + "/lock")
	s.Must(err)
	defer func() { _ = held.Close() }()
	s.Must(lifeByte.Take(held), os.Remove(dir+"/control.sock"))
	// The socket's own path may be too long for an address.
	opened, err := os.Open(dir)
	s.Must(err)
	defer func() { _ = opened.Close() }()
	listener, err := net.Listen("unix", fmt.Sprintf("/proc/self/fd/%d/control.sock", opened.Fd()))
	s.Must(err)
	defer func() { _ = listener.Close() }()

	apply := s.Command("apply", "-", "--name", s.Name)
	apply.Env = append(apply.Environ(), echoVariable+"=1")
	apply.Stdin = strings.NewReader(manifest)
	out, err := apply.CombinedOutput()
	s.Equal(string(out), fmt.Sprintf("%q %s", apply.Args[1:], manifest))
	s.Must(err)
}
