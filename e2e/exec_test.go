package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func sleeper(t *testing.T, shared bool, flags ...string) *podtest.Pod {
	p := podtest.New(t, fmt.Sprintf(`
shareProcessNamespace: %t
apps: [{<<: *app, name: a, securityContext: {runAsUser: 101}, env: {A: app}, command: [sh, -c, 'trap "exit 0" TERM; sh /v/survey >/v/own 2>&1; touch /v/up; IDLE']}]`, shared), flags...)
	p.Write("v/survey", survey)
	p.Detach().AwaitFile("v/up")
	return p
}

func TestExec(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := sleeper(t, true, engine)
		p.Equal(p.Do(0, "exec", "a", "--", "sh", "-c", "sh /v/survey 2>&1; true"), p.Read("v/own"))
		p.Equal(
			p.Do(7, "exec", "-e", "B=1,2", p.Name, "sh", "-c", "cat; echo $A $B '$(A)' -- >&2; sleep 999 & exit 7"),
			"app 1,2 $(A) --\n",
		)
		p.Contains(p.Do(127, "exec", "--", "nosuch"), `"nosuch" is not in PATH`)
		p.Equal(p.Do(0, "exec", "-w", "/v", "--", "pwd")+p.Do(0, "exec", "--", "pwd"), "/v\n/\n")
		p.Contains(p.Do(125, "exec", "-w", "/nosuch", "--", "pwd"), "/nosuch", "no such file")
		p.Contains(p.Do(125, "exec", "-w", "v", "--", "pwd"), "must be an absolute path")

		filter, input := p.Command("exec", "-i", "--", "cat"), strings.Repeat("0123456789\x00", 500_000)
		filter.Stdin = strings.NewReader(input)
		p.Equal(fmt.Sprint(output(p, filter) == input), "true")
	})
}

func TestExecOnATerminal(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := sleeper(t, engine == "--engine=fast", engine)
		master, terminal := newTerminal(p)
		defer func() { _, _ = master.Close(), terminal.Close() }()
		resize := func(rows uint16) {
			p.Must(unix.IoctlSetWinsize(int(master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: 100}))
		}
		resize(30)
		before, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		cmd := p.Command(
			"exec",
			"-it",
			"--",
			"sh",
			"-c",
			`trap "stty size" WINCH; trap "exit 5" INT; tty >/dev/tty; stty size; read line; echo "got $line"; while :; do sleep 0.05; done`,
		)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = terminal, terminal, terminal, &syscall.SysProcAttr{
			Setsid:  true,
			Setctty: true,
		}
		p.Must(err, cmd.Start())
		screen := bufio.NewReader(master)
		expect := func(lines ...string) {
			for _, want := range lines {
				line, err := screen.ReadString('\n')
				p.Must(err)
				p.Equal(strings.TrimRight(line, "\r\n"), want)
			}
		}
		expect("/dev/pts/0", "30 100")
		_, err = master.WriteString("hello\r")
		expect("hello", "got hello")
		resize(40)
		expect("40 100")
		_, ctrlC := master.WriteString("\x03")
		_ = cmd.Wait()
		after, afterErr := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		p.Must(err, ctrlC, afterErr)
		p.Equal(fmt.Sprint(cmd.ProcessState.ExitCode(), *after == *before), "5 true")
	})
}

func TestExecEndsWithItsClientOrItsApp(t *testing.T) {
	t.Parallel()
	p := sleeper(t, true)
	descriptors := p.InitDescriptors()
	client := p.Command("exec", "--", "sleep", "888")
	p.Must(client.Start())
	p.Await("the command", func() bool { return running(p, "a", "sleep", "888") == 1 })
	p.Must(client.Process.Kill())
	_ = client.Wait()
	p.Await(
		"its end",
		func() bool { return running(p, "a", "sleep", "888") == 0 && p.InitDescriptors() <= descriptors+1 },
	)

	// A client that reads nothing does not hold up a restart.
	client = p.Command("exec", "--", "yes")
	pipe, err := client.StdoutPipe()
	p.Must(err, client.Start())
	p.Await("the flood", func() bool { return running(p, "a", "yes") == 1 })
	p.Do(0, "restart", "a")
	_, err = io.Copy(io.Discard, pipe)
	_ = client.Wait()
	p.Must(err)
	p.Equal(fmt.Sprint(client.ProcessState.ExitCode()), "137")
}

func TestExecReadsAHeldPodsFiles(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		for _, shared := range []bool{true, false} {
			p := podtest.New(t, fmt.Sprintf("shareProcessNamespace: %t\napps: [{<<: *app, name: a, command: [sh, -c, 'echo clue >/core; exit 6']}]", shared), "--hold", engine).
				Keep().
				Detach()
			p.Do(6, "wait")
			p.Contains(p.Do(0, "ps"), "Held (exit 6)")
			p.Equal(p.Do(0, "exec", "--", "cat", "/core")+p.Do(0, "exec", "--", "cat", "/core"), "clue\nclue\n")
			p.Do(0, "stop")
			p.Do(6, "wait")
		}
	})
}

func socketPath(p *podtest.Pod) string { return "state/pods/" + p.Name + "/control.sock" }

func TestControlSocketWithCurl(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "curl")
	p := sleeper(t, true)
	curl := func(method, route string) string {
		cmd := exec.Command(
			"curl",
			"-s",
			"--noproxy",
			"*",
			"-X",
			method,
			"-w",
			" %{http_code}",
			"--unix-socket",
			socketPath(p),
			"http://pod/v1/"+route,
		)
		cmd.Dir = p.Dir
		return output(p, cmd)
	}
	p.Contains(curl("GET", "status"), `"phase": "Running"`, "}\n 200")
	p.Contains(curl("POST", "restart?target=a"), `"restartCount": 1`)
	p.Equal(curl("POST", "stop?target=b")+curl("GET", "stop")+curl("GET", "wait?for=ever"),
		"the pod has no app or group \"b\"\n 404no such route\n 404`for` is ready or exit\n 400")
}

func TestControlSocketRefusesStrangers(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "curl", "setpriv")
	const ask = "curl -s --noproxy '*' --unix-socket control.sock http://pod/v1/status"
	p := podtest.New(t, `
volumes: [{name: pods, hostPath: {path: state/pods, type: DirectoryOrCreate}}]
apps: [{name: a, volumeMounts: [{name: pods, mountPath: /pods}], command: [sleep, "999"]}]`).Detach()
	p.Do(0, "wait", "--for", "ready")
	p.Contains(p.Do(0, "exec", "--", "sh", "-c", "cd /pods/*/ && "+ask), "only the pod's owner may ask")

	socket, err := os.Stat(p.Path(socketPath(p)))
	dir, dirErr := os.Stat(p.Path("state/pods/" + p.Name))
	p.Must(err, dirErr)
	p.Equal(fmt.Sprint(socket.Mode().Perm(), dir.Mode().Perm()), "-rw------- -rwx------")
	// Another user gets no answer even if the modes let it in.
	p.Must(os.Chmod(p.Path(socketPath(p)), 0o666), os.Chmod(p.Path("state/pods/"+p.Name), 0o755))
	stranger := exec.Command("setpriv", "--reuid", "65534", "sh", "-c", ask)
	stranger.Dir = p.Path("state/pods/" + p.Name)
	p.Contains(output(p, stranger), "only the pod's owner may ask")
}

func TestControlSocketBoundsItsClients(t *testing.T) {
	t.Parallel()
	p := sleeper(t, true)
	dir, err := os.Open(p.Path("state/pods/" + p.Name))
	p.Must(err)
	defer func() { _ = dir.Close() }()
	send := func(request string) net.Conn {
		conn, err := net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/control.sock", dir.Fd()))
		p.Must(err)
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, request)
		return conn
	}
	firstLine := func(conn net.Conn) string {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		return line
	}
	for _, request := range []string{"", "\x00\xff\r\n\r\n", "POST /v1/exec?target=a HTTP/1.1\r\nContent-Length: 2000000\r\n\r\n" + strings.Repeat("x", 2_000_000)} {
		p.Contains(firstLine(send(request)), " 400 ")
	}
	var waiters []net.Conn
	p.Await("a refusal", func() bool {
		for range 64 - len(waiters)%64 {
			waiters = append(waiters, send("GET /v1/wait HTTP/1.1\r\n\r\n"))
		}
		return strings.Contains(firstLine(send("GET /v1/status HTTP/1.1\r\n\r\n")), " 503 ")
	})
	// Signals need no socket.
	p.Must(syscall.Kill(p.Init(), syscall.SIGTERM))
	p.Contains(firstLine(waiters[0]), " 200 ")
}
