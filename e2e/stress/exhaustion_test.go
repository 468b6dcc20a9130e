package stress

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

const published = "127.0.0.1:8080"

// crowd connects that many clients to the pod's socket or port, which stay until the test ends.
func (t trial) crowd(p *podtest.Pod, clients int, kind, request string) {
	dir, err := os.Open(p.Path("state/pods/" + p.Name))
	p.Must(err)
	defer func() { _ = dir.Close() }()
	network, address := "unix", fmt.Sprintf("/proc/self/fd/%d/control.sock", dir.Fd())
	if kind == "port" {
		network, address = "tcp", published
	}
	connect := func(request string) net.Conn {
		conn, err := net.Dial(network, address)
		p.Must(err)
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, request)
		return conn
	}
	for range clients {
		connect(request)
	}
	if kind != "port" {
		// This one is answered, or turned away, after all the others.
		_, _ = io.ReadAll(connect("GET /v1/status HTTP/1.1\r\n\r\n"))
	}
}

func cpuTime(pid int) time.Duration {
	const userField, tick = 13, 10 * time.Millisecond
	var user, system int
	_, _ = fmt.Sscan(strings.Join(strings.Fields(procFile(pid, "stat"))[userField:], " "), &user, &system)
	return time.Duration(user+system) * tick
}

func TestFaultDescriptors(t *testing.T) {
	const exec = `{"command": ["sleep", "999"], "stdin": true}`
	everywhere(t, func(t trial) {
		for _, clients := range [][2]string{
			{"silent", ""},
			{"wait", "GET /v1/wait HTTP/1.1\r\n\r\n"},
			{"watch", "GET /v1/watch HTTP/1.1\r\n\r\n"},
			{"exec", fmt.Sprintf("POST /v1/exec?target=a HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", len(exec), exec)},
			{"port", "hello"},
		} {
			kind, request, flags := clients[0], clients[1], []string{"--grace=999"}
			if kind == "port" && !t.isolated {
				continue
			} else if kind == "port" {
				flags = append(flags, "-p", published+":8080")
			}
			p := t.pod(`
backoff: {initialSeconds: 0}
apps:
- {<<: *app, name: a, lifecycle: {preStop: {exec: {command: [touch, v/hooked]}}},
   command: [sh, -c, 'for i in $(seq 70); do sleep 999 & done; sh -c ''trap "touch v/told; exit" TERM; touch v/up; while :; do sleep 0.1; done'' & exec payload echo 8080']}
- {<<: *app, name: b, onFailure: restart, command: [sh, -c, 'read x <v/crash; sleep 777 & exit 3']}`, flags...)
			crash := t.newGate(p, "v/crash")
			p.Wrap(`ulimit -n 64; exec "$@"`)
			p.Start().AwaitFile("v/up", "state/pods/"+p.Name+"/control.sock")
			p.Do(0, "status")
			p.Await("the server", func() bool {
				return strings.Contains(
					procFile(t.supervisor(p), "net/tcp6")+procFile(t.supervisor(p), "net/tcp"),
					":1F90 ",
				)
			})
			t.crowd(p, 200, kind, request)
			if fullPlan {
				time.Sleep(time.Second)
				before := cpuTime(t.supervisor(p))
				time.Sleep(2 * time.Second)
				t.within(
					"CPU time in 2 s among "+kind+" clients",
					cpuTime(t.supervisor(p))-before,
					100*time.Millisecond,
				)
			}
			for i := range 3 {
				crash.open("")
				p.Await(
					"a restart among "+kind+" clients",
					func() bool { return p.Count("started", "b") == i+2 || p.Count("exited", "b") > i+1 },
				)
			}
			requireExits(p, "b", 3, "Error 3")
			p.Equal(fmt.Sprint(running("sleep", "777")), "[]")
			// Silent clients hold every place for 5 s, but a signal needs none.
			if request == "" && !fullPlan {
				p.Signal(syscall.SIGTERM)
			} else {
				p.Do(0, "stop", p.Name)
			}
			p.Ends(143).Equal(fmt.Sprint(kind, p.Exists("v/hooked"), p.Exists("v/told")), kind+"true true")
		}
	})
}

func TestFaultPids(t *testing.T) {
	everywhere(t, func(t trial) {
		limit := ""
		if t.isolated {
			limit = "resources: {limits: {pids: 64}}"
		}
		p := t.pod(limit + `
apps:
- {<<: *app, name: forker, command: [sh, -c, '(while :; do sleep 777 & done) 2>v/error; echo full; : >v/full; exec sleep 999']}`)
		if !t.isolated {
			t.capped(p, 1<<30, 64)
		}
		p.Start().AwaitFile("v/full")
		p.Contains(p.Read("v/error"), "can't fork")
		// Each of these wants threads of podinit's, and each exec a process too.
		for range load(50, 2) {
			var clients sync.WaitGroup
			for range 4 {
				clients.Go(func() { _ = p.Command("exec", "forker", "--", "sh", "-c", "sleep 0.01 | cat").Run() })
				clients.Go(func() {
					if out, err := p.Command("status").CombinedOutput(); err != nil {
						t.Errorf("status: %v\n%s", err, out)
					}
				})
			}
			clients.Wait()
		}
		t.Log("the app has", len(running("sleep", "777")), "children")
		p.Must(os.Remove(p.Path("v/full")))
		p.Do(0, "restart", p.Name+"/forker")
		p.AwaitFile("v/full")
		p.Stop(143).Equal(p.Stdout(), strings.Repeat("full\n", 2))
		requireExits(p, "forker", 2, "Stopped 143")
	})
}
