package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

func example(t *testing.T, name string) *podtest.Pod {
	t.Parallel()
	p := podtest.New(t, "")
	p.Cmd.Args[2] = podtest.Project(t, "examples/"+name)
	return p
}

func fetch(p *podtest.Pod, path string) []string {
	return []string{p.Path("fs/bin/wget"), "-Y", "off", "-qO-", "http://127.0.0.1:8080" + path}
}

func TestExampleDemo(t *testing.T) {
	p := example(t, "demo.yaml").Start().Ends(3)
	p.Contains(
		p.Stderr(),
		"podinit: worker restarts",
		"failed (exit 3): worker gave up after 2 restarts",
		"3 runs",
		"cannot reach the database",
	)
}

func TestExampleRedisComesBackWhileNginxServes(t *testing.T) {
	podtest.Need(t, "redis-server", "redis-cli", "nginx", "nsenter")
	p := example(t, "web.json").Start()
	p.AwaitEvent("ready", "redis", 1)
	p.AwaitEvent("ready", "nginx", 1)
	p.Equal(output(p, inPodNetwork(p, "redis-cli", "set", "visits", "41")), "OK\n")
	nginx := processes(p, "nginx")[0]

	crash(p, "redis")
	p.Await("redis to come back", func() bool {
		p.Equal(output(p, inPodNetwork(p, fetch(p, "/")...)), "hello from a pod\n")
		return p.Count("ready", "redis") == 2
	})
	p.Equal(output(p, inPodNetwork(p, "redis-cli", "incr", "visits")), "42\n")

	p.Signal(syscall.SIGINT)
	p.Ends(0)
	p.Equal(fmt.Sprint(p.App("redis").RestartCount, p.App("nginx").RestartCount), "1 0")
	p.Equal(procFile(nginx, "cmdline"), "")
	p.Contains(linesOf(p.Stdout(), "nginx"), `"GET / HTTP/1.1" 200`)
}

func TestExampleServerDrainsWhileRedisIsUp(t *testing.T) {
	podtest.Need(t, "redis-server", "redis-cli", "nginx", "nsenter")
	p := example(t, "migration.yaml").Start()
	p.AwaitEvent("ready", "web", 1)
	p.Equal(
		p.Story("started", "ready", "exited"),
		"started redis, ready redis, started migrate, exited migrate, started web, ready web",
	)

	download := inPodNetwork(p, fetch(p, "/slow")...)
	body, err := download.StdoutPipe()
	p.Must(err, download.Start())
	begun, err := io.CopyN(io.Discard, body, 1)
	p.Must(err)
	p.Signal(syscall.SIGTERM)
	p.AwaitEvent("stopping", "web", 1)
	p.Equal(output(p, inPodNetwork(p, "redis-cli", "get", "schema")), "2\n")
	rest, err := io.Copy(io.Discard, body)
	whole, statErr := os.Stat("/usr/sbin/nginx")
	p.Must(err, statErr, download.Wait())
	p.Equal(fmt.Sprint(begun+rest), fmt.Sprint(whole.Size()))

	p.Ends(0)
	p.Equal(p.Story("stopping", "exited"), "exited migrate, stopping web, exited web, stopping redis, exited redis")
}

func TestExampleSidecarShipsEveryLine(t *testing.T) {
	p := example(t, "log-sidecar.yaml").Start().Ends(7)
	var want strings.Builder
	for i := 1; i <= 100; i++ {
		fmt.Fprintln(&want, "line", i)
	}
	p.Equal(linesOf(p.Stdout(), "shipper"), want.String())
}

func TestExampleCrashLoopGivesUp(t *testing.T) {
	p := example(t, "crash-loop.yaml").Start().Ends(3)
	p.Contains(p.Read("termination-log"), "api gave up after 3 restarts in 60s", "4 runs: FATAL: no database")
	p.Contains(p.Stderr(), p.Read("termination-log"))
}

func TestExampleFifthCrashRestartsTheTree(t *testing.T) {
	p := example(t, "tree.yaml").Start()
	p.AwaitEvent("started", "worker", 1)
	for runs := 1; runs <= 5; runs++ {
		p.AwaitEvent("started", "cache", runs)
		crash(p, "cache")
	}
	p.AwaitEvent("started", "worker", 2)
	const boot = "started db, started cache, started api, started worker"
	p.Equal(p.Story("started", "exited", "gaveUp"), boot+strings.Repeat(", exited cache, started cache", 4)+
		", exited cache, gaveUp storage, exited db, exited worker, exited api, "+boot)
	// A shell that has not yet set its trap dies of the signal.
	for _, app := range []string{"db", "cache", "api", "worker"} {
		p.Await(app+" to settle", func() bool { return running(p, app, "sleep", "infinity") == 1 })
	}
	p.Stop(0)
}

func TestExampleForAMachinePacksAndRuns(t *testing.T) {
	p := example(t, "vm/pod.yaml")
	p.Do(0, "initramfs", p.Cmd.Args[2], "--image", "busybox=./fs/", "--out", "pod.cpio")
	p.Cmd.Args = append(p.Cmd.Args, "--image", "busybox=./fs")
	p.Start().Ends(7)
	p.Contains(p.Stdout(), "hello from Linux ")
	p.Contains(p.Stderr(), "failed (exit 7)", "nothing to do")
}
