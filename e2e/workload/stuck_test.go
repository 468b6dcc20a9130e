package workload

import (
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// firstPod returns the name and the PID 1 of one of the workload's pods.
func (s subject) firstPod() (name string, pid int) {
	inits := s.inits()
	name = slices.Sorted(maps.Keys(inits))[0]
	return name, inits[name]
}

// together runs subtests at once, however few may run in parallel. They spend their time in timeouts.
func together(t *testing.T, tests map[string]func(*testing.T, subject)) {
	t.Parallel()
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, newSerialSubject(t, "")) }) })
	}
	running.Wait()
}

const lonePod = `{terminationGracePeriodSeconds: %d,
  apps: [{name: a, rootfs: fs, volumeMounts: [{name: v, mountPath: /v}],
  command: [sh, -c, "trap 'echo > /v/told; exit' TERM; echo > /v/up; while :; do sleep 0.05; done"]}],
  volumes: [{name: v, hostPath: {path: v}}]}`

// runLonePod returns its PID 1.
func (s subject) runLonePod(graceSeconds int) int {
	s.Write("lone.yaml", fmt.Sprintf(lonePod, graceSeconds))
	s.Do(0, "run", "-d", "lone.yaml", "--name", s.Name+"-lone")
	s.AwaitFile("v/up")
	_, pid := s.firstPod()
	return pid
}

// A grace period of an hour shows that a command did not merely wait that out.
func TestNothingWaitsForeverOnAProcessThatDoesNotAnswer(t *testing.T) {
	together(t, map[string]func(*testing.T, subject){
		"stop -t of a pod": func(t *testing.T, s subject) {
			podtest.Stick(t, s.runLonePod(3600))
			s.Contains(s.Do(124, "wait", "--timeout", "1s", s.Name+"-lone"), "timed out")
			s.Contains(s.Do(125, "restart", s.Name+"-lone/a"), "does not answer")
			s.Contains(s.Do(0, "stop", "-t", "1", s.Name+"-lone"), "did not answer, so it was killed")
			s.Equal(fmt.Sprint(s.inits()), "map[]")
		},
		"stop of a pod": func(t *testing.T, s subject) {
			podtest.Stick(t, s.runLonePod(1))
			s.Contains(s.Do(0, "stop", s.Name+"-lone"), "did not answer, so it was killed")
		},
		"rm -f of a pod": func(t *testing.T, s subject) {
			podtest.Stick(t, s.runLonePod(3600))
			s.Do(0, "rm", "-f", s.Name+"-lone")
			s.Equal(fmt.Sprint(s.inits(), s.Remains()), "map[] []")
		},
		"a suspended PID 1 stops its apps": func(_ *testing.T, s subject) {
			s.Must(syscall.Kill(s.runLonePod(3600), syscall.SIGSTOP))
			s.Equal(s.Do(0, "stop", s.Name+"-lone")+s.Read("v/told"), "\n")
		},
		"a suspended launcher": func(_ *testing.T, s subject) {
			s.Write("pod.yaml", fmt.Sprintf(lonePod, 3600))
			s.Start().AwaitFile("v/up")
			s.Signal(syscall.SIGSTOP)
			s.Do(0, "stop", s.Name)
			s.Ends(0)
		},
		"a stuck launcher": func(t *testing.T, s subject) {
			s.Write("pod.yaml", fmt.Sprintf(lonePod, 3600))
			s.Start().AwaitFile("v/up")
			podtest.Stick(t, s.Cmd.Process.Pid)
			s.Do(0, "rm", "-f", s.Name)
			s.Equal(fmt.Sprint(s.Remains()), "[]")
		},
		"stop -t of a workload": func(t *testing.T, s subject) {
			s.apply(0, deaf("replicas: 2"), "--wait")
			_, pid := s.firstPod()
			podtest.Stick(t, pid)
			s.Do(0, "stop", "-t", "1", s.Name)
			s.Equal(fmt.Sprint(s.inits()), "map[]")
		},
		"SIGTERM to a workload": func(t *testing.T, s subject) {
			pod := template(idler, "terminationGracePeriodSeconds: 1,", readyByFile)
			s.Write("pod.yaml", deployment("replicas: 2", pod))
			s.Start().Await("the rollout", func() bool { return strings.Contains(s.Stderr(), "is available") })
			name, pid := s.firstPod()
			podtest.Stick(t, pid)
			s.Signal(syscall.SIGTERM)
			s.Ends(0).Contains(s.Stderr(), "pod "+name+" does not answer, so it is killed")
		},
		"a stuck controller": func(t *testing.T, s subject) {
			s.apply(0, deaf("replicas: 2"), "--wait")
			podtest.Stick(t, s.Controller())
			s.Contains(s.Do(124, "wait", "--timeout", "1s", s.Name), "timed out")
			s.Do(0, "stop", "-t", "1", s.Name)
			s.wereKilled(2)
			s.Equal(s.Read("v/told"), "\n\n")
		},
		"rm -f of a stuck controller with a stuck pod": func(t *testing.T, s subject) {
			s.apply(0, deployment("replicas: 2", template(idler, endlessGrace, readyByFile)), "--wait")
			_, pid := s.firstPod()
			podtest.Stick(t, pid)
			podtest.Stick(t, s.Controller())
			s.Do(0, "rm", "-f", s.Name)
			s.Equal(fmt.Sprint(s.inits(), s.Controller()), "map[] 0")
		},
		"a change that timed out is not made later": func(t *testing.T, s subject) {
			s.apply(0, idlers("replicas: 0", "one"))
			release := podtest.Stick(t, s.Controller())
			s.Contains(s.Do(125, "scale", s.Name, "1"), "does not answer")
			release()
			s.Do(0, "scale", s.Name, "2", "--wait")
			s.Equal(fmt.Sprint(strings.Count(s.Do(0, "events", s.Name), "was scaled")), "1")
		},
		"a stuck pod leaves the rotation, and is replaced": func(t *testing.T, s subject) {
			address := s.freeAddress()
			s.apply(0, server("replicas: 2", "one"), "--wait", "-p", address+":8080", "--grace", "1")
			name, pid := s.firstPod()
			release := podtest.Stick(t, pid)
			s.Await("it to be unready", func() bool { return s.deployment().ReadyReplicas == 1 })
			for range 6 {
				s.Equal(s.fetch(address), "one")
			}
			release()
			s.Await("it to come back", func() bool { return s.deployment().ReadyReplicas == 2 })
			podtest.Stick(t, pid)
			s.Await("its replacement", func() bool { return s.inits()[name] == 0 && s.deployment().ReadyReplicas == 2 })
			s.Contains(s.Do(0, "events", s.Name), name+" unready - its PID 1 does not answer")
		},
		"an answer that is cut short": func(_ *testing.T, s subject) {
			s.runLonePod(1)
			s.answerInPart("state/pods/" + s.Name + "-lone")
			s.Contains(s.Do(125, "status", s.Name+"-lone"), "its answer was cut short")
			_, pid := s.firstPod()
			s.Must(syscall.Kill(pid, syscall.SIGKILL))
			s.Do(0, "rm", "-f", s.Name+"-lone")
		},
	})
}

// answerInPart takes the place of a live pod's socket, and hangs up in the middle of one answer.
func (s subject) answerInPart(podDir string) {
	dir, err := os.Open(s.Path(podDir))
	s.Must(err)
	defer func() { _ = dir.Close() }()
	socket := fmt.Sprintf("/proc/self/fd/%d/control.sock", dir.Fd())
	s.Must(os.Remove(socket))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	s.Must(err)
	listener.SetUnlinkOnClose(false)
	go func() {
		defer func() { _ = listener.Close() }()
		if conn, err := listener.Accept(); err == nil {
			_, _ = fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{")
			_ = conn.Close()
		}
	}()
}
