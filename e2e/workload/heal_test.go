package workload

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// A connection is one that a client keeps open between its requests.
type connection struct {
	subject
	conn    net.Conn
	answers *bufio.Reader
}

func (s subject) dial(t *testing.T, address string) connection {
	conn, err := net.Dial("tcp", address)
	s.Must(err)
	t.Cleanup(func() { _ = conn.Close() })
	s.Must(conn.SetDeadline(time.Now().Add(5 * podtest.Timeout)))
	return connection{s, conn, bufio.NewReader(conn)}
}

func (c connection) send(text string) {
	_, err := io.WriteString(c.conn, text)
	c.Must(err)
}

func (c connection) answer() string {
	response, err := http.ReadResponse(c.answers, nil)
	c.Must(err)
	body, err := io.ReadAll(response.Body)
	c.Must(err, response.Body.Close())
	return string(body)
}

const request = "GET / HTTP/1.1\r\nHost: test\r\n\r\n"

func (c connection) get() string {
	c.send(request)
	return c.answer()
}

// echo is for a connection to an echoer.
func (c connection) echo(word string) {
	c.send(word + "\n")
	line, err := c.answers.ReadString('\n')
	c.Must(err)
	c.Equal(line, word+"\n")
}

// echoer is a Deployment that speaks no HTTP, and sends back what it gets on port 8080.
func echoer() string {
	return deployment("replicas: 1", template("exec nc -ll -p 8080 -e cat", "terminationGracePeriodSeconds: 0,",
		"readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 0.05}"))
}

// awaitSuccessor waits until the controller that had that pid has gone, and one other is there.
func (s subject) awaitSuccessor(earlier int) {
	s.Await("a successor", func() bool { return s.Controller() != 0 && s.Controller() != earlier })
}

func TestAKilledControllerComesBackAndRefusesNoClient(t *testing.T) {
	s := newSubject(t, "")
	first, second := s.freeAddress(), s.freeAddress()
	s.apply(0, server("replicas: 2", "one"), "--wait", "-p", first+":8080")
	s.awaitReady(s.detach(t, "b", server("replicas: 1", "two"), "-p", second+":8080"))
	before, parents := fmt.Sprint(s.inits()), s.Parents()
	s.Equal(fmt.Sprint(len(parents), len(s.Controllers())), "1 1")

	// While the parent is suspended there is no controller for certain.
	s.Must(syscall.Kill(parents[0], syscall.SIGSTOP))
	s.KillController()
	waiting := s.dial(t, first)
	waiting.send(request)
	s.Must(syscall.Kill(parents[0], syscall.SIGCONT))
	s.Equal(waiting.answer(), "one")

	for range 3 {
		s.KillController()
		s.Equal(s.fetch(first)+s.fetch(second), "onetwo")
	}
	s.Equal(fmt.Sprint(s.inits(), s.Parents()), fmt.Sprint(before, " ", parents))

	// A workload's port is free once it has stopped, while the others go on.
	s.Do(0, "stop", s.Name)
	listener, err := net.Listen("tcp", first)
	s.Must(err)
	s.Must(listener.Close())
	s.Equal(s.fetch(second), "two")
	s.Do(0, "stop", s.Name+"-b")
	s.Await("the namespace to leave nothing", func() bool {
		return len(s.Parents())+len(s.Controllers()) == 0 && !s.Exists("state/namespaces/default/lock")
	})
}

func TestAKilledParentIsReplacedAndNoConnectionIsLost(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, echoer(), "--wait", "-p", address+":8080")
	open := s.dial(t, address)
	open.echo("before")
	earlier, parent := s.Controller(), s.Parents()[0]
	s.Kill(parent)
	s.Await("a second controller", func() bool { return len(s.Controllers()) == 2 })
	s.Do(0, "rollout", "status", s.Name)
	open.echo("after")
	s.Must(open.conn.Close())
	s.awaitSuccessor(earlier)
	s.KillController()
	s.dial(t, address).echo("again")
}

func TestOneCommandRevivesAWholeNamespace(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, idlers("replicas: 1", "one"), "--wait")
	s.awaitReady(s.detach(t, "b", server("replicas: 1", "two"), "-p", address+":8080"))
	before := fmt.Sprint(s.inits())
	s.KillNamespaces()
	s.Do(0, "scale", s.Name, "1")
	s.awaitReady(s.Name + "-b")
	s.Equal(s.fetch(address)+fmt.Sprint(s.inits()), "two"+before)
}

func TestAControllerThatKeepsDyingIsStartedEverLater(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 0", "one"))
	children := fmt.Sprintf("/proc/%d/task/%[1]d/children", s.Parents()[0])
	// The delays start at 10 ms and double, so the first ten add up to more than the span.
	killed := map[int]bool{}
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); time.Sleep(time.Millisecond) {
		text, _ := os.ReadFile(children)
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			killed[pid] = true
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	if len(killed) > 10 {
		t.Errorf("%d controllers were started", len(killed))
	}
	s.Contains(s.Do(0, "status", s.Name), "is available")
	s.Contains(s.Read("state/namespaces/default/controller.log"), "killed by signal 9")
}

func TestAWorkloadThatIsStuckHoldsUpNoOther(t *testing.T) {
	s := newSubject(t, idlers("replicas: 1", "one"))
	// Its creation waits for a reader of the FIFO.
	s.Must(syscall.Mkfifo(s.Path("fifo"), 0o600))
	stuck := s.Command("run", "-d", "pod.yaml", "--name", s.Name+"-stuck", "--events", "fifo")
	s.Must(stuck.Start())
	s.AwaitFile("state/workloads/" + s.Name + "-stuck/lock")
	s.apply(0, idlers("replicas: 1", "one"), "--wait")
	s.apply(0, idlers("replicas: 1", "two"), "--wait")
	s.Do(0, "stop", s.Name)
	reader, err := os.Open(s.Path("fifo"))
	s.Must(err, stuck.Wait())
	s.Do(0, "rm", "--force", s.Name+"-stuck")
	s.Must(reader.Close())
}

func TestAControllerKeepsNothingOfWorkloadsThatHaveGone(t *testing.T) {
	s := newSubject(t, "")
	taken := s.freeAddress()
	s.apply(0, idlers("replicas: 0", "one"), "-p", taken+":80")
	descriptors := func() (count int) {
		for _, pid := range append(s.Parents(), s.Controller()) {
			open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
			count += len(open)
		}
		return count
	}
	comeAndGo := func() {
		name := s.detach(t, "b", job("completions: 1", template("true", never, "")),
			"-p", s.freeAddress()+":80", "--events", "events", "--result", "result")
		s.Do(0, "wait", name)
		s.Do(125, "run", "-d", "pod.yaml", "--name", name, "-p", taken+":80")
	}
	comeAndGo()
	before := descriptors()
	for range 5 {
		comeAndGo()
	}
	s.Await("the descriptors to be closed", func() bool { return descriptors() <= before })
}

func TestAWorkloadIsRefusedFromAnotherNetworkThanItsNamespaces(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 0", "one"))
	elsewhere := s.Command("apply", "pod.yaml", "--name", "other")
	elsewhere.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	out, _ := elsewhere.CombinedOutput()
	s.Contains(string(out), "run in another network namespace than this command")
}

func TestAShutdownStopsThoseWithDataLast(t *testing.T) {
	s := newSubject(t, "")
	// Each takes a while to stop, and logs the start and the end of that.
	stopper := func(name string) string {
		return template(fmt.Sprintf(`trap 'echo told %[1]s >>/v/log; sleep 0.3; echo gone %[1]s >>/v/log; exit 0' TERM; `+
			`touch /ready; IDLE`, name), "", readyByFile)
	}
	s.apply(0, deployment("replicas: 1", stopper("web")), "--wait")
	db := s.detach(t, "db", statefulSet("replicas: 1", stopper("db")))
	s.awaitReady(db)
	s.KillController()
	s.awaitReady(s.Name, db)
	s.reboot(syscall.SIGTERM)
	s.Equal(s.Read("v/log"), "told web\ngone web\ntold db\ngone db\n")
	resumed := slices.Sorted(strings.Lines(s.Do(0, "resume")))
	s.Equal(strings.Join(resumed, ""), fmt.Sprintf("workload/%s resumed\nworkload/%s resumed\n", s.Name, db))
	s.awaitReady(s.Name, db)
}

func TestHealingAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Equipped, "TestAKilledControllerComesBackAndRefusesNoClient",
		"TestAKilledParentIsReplacedAndNoConnectionIsLost", "TestAnUpgradeKeepsPodsPortsAndConnections")
}
