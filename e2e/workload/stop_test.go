package workload

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// Each pod would outlast the test, by its manifest's grace period.
const endlessGrace = "terminationGracePeriodSeconds: 3600,"

func deaf(spec string) string {
	return deployment(spec, template(`trap 'echo >> /v/told' TERM; touch /ready; IDLE`, endlessGrace, readyByFile))
}

// newDeafSubject kills the pods that a failed test leaves, since their removal would wait for them.
func newDeafSubject(t *testing.T) subject {
	s := newSubject(t, "")
	t.Cleanup(func() {
		for _, pid := range s.inits() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return s
}

// stopInBackground returns a function that waits for the stop to succeed.
func (s subject) stopInBackground(flags ...string) (wait func()) {
	stop := s.Command(append([]string{"stop", s.Name}, flags...)...)
	s.Must(stop.Start())
	return func() { s.Must(stop.Wait()) }
}

func (s subject) awaitTold(pods int) {
	s.Await("the pods to be told", func() bool { return s.lines("v/told") >= pods })
}

func (s subject) wereKilled(pods int) {
	s.Equal(fmt.Sprint(s.inits(), strings.Count(s.Do(0, "events", s.Name, "-o", "json"), `"exitCode":137`)),
		fmt.Sprint("map[] ", pods))
}

func TestAGivenGracePeriodReplacesTheManifests(t *testing.T) {
	t.Run("shorter", func(t *testing.T) {
		s := newDeafSubject(t)
		s.apply(0, deaf("replicas: 2"), "--wait")
		s.Do(0, "stop", "-t", "200ms", s.Name)
		s.wereKilled(2)
	})
	t.Run("longer", func(t *testing.T) {
		s := newDeafSubject(t)
		s.apply(0, deployment("replicas: 1",
			template(`trap 'sleep 0.5; echo done > /v/saved; exit 0' TERM; touch /ready; IDLE`, "", readyByFile)),
			"--wait", "--grace", "0")
		s.Do(0, "stop", "-t", "1h", s.Name)
		s.Equal(s.Read("v/saved"), "done\n")
	})
	t.Run("for a Job", func(t *testing.T) {
		s := newDeafSubject(t)
		s.apply(0, job("completions: 1", template(`trap '' TERM; echo > /v/up; IDLE`, never+endlessGrace, "")))
		s.AwaitFile("v/up")
		s.Do(0, "stop", "-t", "0", s.Name)
		s.Do(143, "wait", s.Name)
		s.Equal(fmt.Sprint(s.inits()), "map[]")
	})
}

func TestAStopThatIsUnderWayCanOnlyBeShortened(t *testing.T) {
	t.Run("of the workload", func(t *testing.T) {
		s := newDeafSubject(t)
		s.apply(0, deaf("replicas: 2"), "--wait")
		first := s.stopInBackground()
		s.awaitTold(2)
		s.Do(0, "stop", "-t", "0", s.Name)
		first()
		s.wereKilled(2)
	})
	t.Run("of a pod that is scaled away", func(t *testing.T) {
		s := newDeafSubject(t)
		s.apply(0, deaf("replicas: 2"), "--wait")
		s.Do(0, "scale", s.Name, "1")
		s.awaitTold(1)
		s.Do(0, "stop", "-t", "200ms", s.Name)
		s.wereKilled(2)
	})
	t.Run("and not lengthened", func(t *testing.T) {
		s := newDeafSubject(t)
		s.apply(0, deaf("replicas: 1"), "--wait")
		first := s.stopInBackground("-t", "3s")
		s.awaitTold(1)
		s.Do(0, "stop", "-t", "1h", s.Name)
		first()
		s.wereKilled(1)
	})
}

// The open request keeps the pod from being told, so only the controller knows the deadline.
func TestAGivenGracePeriodBoundsTheDrain(t *testing.T) {
	for _, killsController := range []bool{false, true} {
		t.Run(fmt.Sprint("killed controller ", killsController), func(t *testing.T) {
			s := newDeafSubject(t)
			address := s.freeAddress()
			s.apply(0, deployment("replicas: 1", template("exec payload serve deaf", endlessGrace,
				"readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 0.05}")),
				"--wait", "-p", address+":8080")
			body, sending := io.Pipe()
			defer func() { _ = sending.Close() }()
			response, err := http.Post("http://"+address+"/hold", "text/plain", body)
			s.Must(err)
			defer func() { _ = response.Body.Close() }()
			stop := s.Command("stop", "-t", "2s", s.Name)
			s.Must(stop.Start())
			if killsController {
				s.Await(
					"the stop to be stored",
					func() bool { return strings.Contains(s.Read("state/workloads/"+s.Name+"/progress.json"), `"stop"`) },
				)
				_ = stop.Process.Kill()
				s.KillController()
				s.Do(0, "wait", s.Name)
			}
			if err := stop.Wait(); !killsController {
				s.Must(err)
			}
			s.wereKilled(1)
		})
	}
}
