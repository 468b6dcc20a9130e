package workload

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// service is a Compose service that logs its start and its stop, and is healthy while the file v/NAME exists.
func service(name, fields string) string {
	script := fmt.Sprintf(`trap 'sleep 0.2; echo -%[1]s >>/v/log; exit 0' TERM; echo +%[1]s >>/v/log; `+
		`while :; do sleep 0.05; done`, name)
	return fmt.Sprintf(`  %s: {image: fs, volumes: ["./v:/v"], command: [sh, -c, %q],
    healthcheck: {test: [CMD, test, -e, /v/%[1]s], interval: 50ms, start_period: 1h, start_interval: 50ms}, %[3]s}
`, name, script, fields)
}

// newProject writes a Compose file, and takes the project down when the test ends.
func newProject(t *testing.T, services string) subject {
	s := newSubject(t, "")
	s.Write("v/log", "")
	s.Write("compose.yaml", "name: "+s.Name+"\nservices:\n"+services)
	t.Cleanup(func() { _ = s.Command("down", "compose.yaml").Run() })
	return s
}

func (s subject) awaitLog(want ...string) {
	s.Await(fmt.Sprint(want), func() bool { return s.lines("v/log") >= len(want) })
	s.Equal(fmt.Sprint(strings.Fields(s.Read("v/log"))), fmt.Sprint(want))
	s.Write("v/log", "")
}

const afterDB = "depends_on: {db: {condition: service_healthy, restart: true}}"

func TestDependenciesHoldAtAStartARestartAShutdownAndAResume(t *testing.T) {
	s := newProject(t, service("app", afterDB)+service("db", ""))
	s.Write("v/app", "")
	comeUp := func() {
		s.awaitLog("+db")
		s.Contains(s.Do(0, "status", "app"), "is waiting: waits for db to be healthy")
		s.KillController()
		s.Contains(s.Do(0, "status", "app"), "is waiting")
		s.Write("v/db", "")
		s.awaitLog("+app")
		s.awaitReady("app")
	}
	s.Do(0, "apply", "compose.yaml", "--image", "fs=./fs")
	comeUp()

	s.Do(0, "rollout", "restart", "db", "--wait")
	s.Await("both to restart", func() bool { return strings.HasSuffix(s.Read("v/log"), "+app\n") })
	s.Contains(s.Read("v/log"), "-app", "-db", "+db")
	s.awaitReady("app")
	s.Write("v/log", "")

	s.reboot(syscall.SIGTERM)
	s.awaitLog("-app", "-db")
	s.Must(syscall.Unlink(s.Path("v/db")))
	s.Do(0, "resume")
	comeUp()
}

func TestADependencyThatFailsIsNamedWithItsLastWords(t *testing.T) {
	s := newProject(t, service("other", "")+
		service("app", "depends_on: {migrate: {condition: service_completed_successfully}}")+
		`  migrate: {image: fs, command: [sh, -c, "echo no such table; exit 3"]}`)
	s.Write("v/other", "")
	const named = "needs migrate, which has failed (exit 3)"
	out, _ := s.Command("apply", "--wait", "compose.yaml", "--image", "fs=./fs").CombinedOutput()
	s.Contains(string(out), "needs migrate, which", "no such table")
	s.Await("the failure", func() bool { return strings.Contains(s.Do(0, "status", "app"), named) })
	for _, command := range []string{"status", "why"} {
		s.Contains(s.Do(0, command, "app"), named, "no such table")
	}
	s.awaitLog("+other")
}

func TestAForegroundRunOfManyIsOneProcessAndStopsInOrder(t *testing.T) {
	s := newProject(t, service("app", afterDB)+service("db", ""))
	s.Write("v/db", "")
	up := s.Command("up", "compose.yaml", "--image", "fs=./fs")
	s.Must(up.Start())
	t.Cleanup(func() { _ = up.Process.Kill() })
	s.awaitLog("+db", "+app")
	s.Must(up.Process.Signal(syscall.SIGINT))
	_ = up.Wait()
	s.awaitLog("-app", "-db")
}
