package storage

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// A database is a real PostgreSQL on a claim, and a client that keeps inserting rows.
type database struct {
	*podtest.Pod
	programs, port string

	mu           sync.Mutex
	acknowledged []string
}

func newDatabase(t *testing.T) *database {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		podtest.Missing(t, "the package postgresql")
	}
	d := &database{Pod: podtest.New(t, ""), programs: filepath.Dir(servers[len(servers)-1])}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	d.Must(err)
	_, d.port, err = net.SplitHostPort(listener.Addr().String())
	d.Must(err, listener.Close())
	t.Cleanup(func() {
		_ = d.Command("rm", "-f", d.Name).Run()
		_ = d.Command("gc").Run()
	})
	return d
}

// app gives the fields that a native app and a container have alike.
func (d *database) app() string {
	script := `test -e /tmp/data/db/PG_VERSION || { initdb -N -A trust -U postgres /tmp/data/db && ` +
		`echo 'create table rows (n int)' | postgres --single -D /tmp/data/db postgres; }; ` +
		`exec postgres -D /tmp/data/db -k /tmp`
	return fmt.Sprintf(`name: db, securityContext: {runAsUser: 65534}, lifecycle: {stopSignal: SIGINT},
      command: [sh, -c, %q], volumeMounts: [{name: data, mountPath: /tmp/data}],
      readinessProbe: {exec: {command: [pg_isready, -h, /tmp]}, periodSeconds: 1, timeoutSeconds: 30}`, script)
}

func (d *database) flags(verb ...string) []string {
	return append(verb, "pod.yaml", "-p", "127.0.0.1:"+d.port+":5432", "-e", "PATH=/usr/bin:/bin:"+d.programs)
}

func (d *database) query(sql string) (string, error) {
	cmd := exec.Command(d.programs+"/psql", "-XAtq", "-h", "127.0.0.1", "-p", d.port, "-U", "postgres", "-c", sql)
	cmd.Env = append(os.Environ(), "PGCONNECT_TIMEOUT=10")
	out, err := cmd.Output()
	return string(out), err
}

// write inserts rows until stop is called, and notes each that the server acknowledges.
func (d *database) write() (stop func()) {
	done := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		for n := 0; ; n++ {
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
			}
			if _, err := d.query(fmt.Sprintf("insert into rows values (%d)", n)); err == nil {
				d.mu.Lock()
				d.acknowledged = append(d.acknowledged, strconv.Itoa(n))
				d.mu.Unlock()
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		writing.Wait()
	})
}

func (d *database) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.acknowledged)
}

// goesOn waits until the server has taken some more rows.
func (d *database) goesOn(after string) {
	before := d.count()
	d.Await("rows after "+after, func() bool { return d.count() >= before+5 })
}

func (d *database) requireEveryRow(t *testing.T) {
	out, err := d.query("select n from rows")
	d.Must(err)
	stored := strings.Fields(out)
	lost := slices.DeleteFunc(slices.Clone(d.acknowledged), func(n string) bool { return slices.Contains(stored, n) })
	if len(lost) > 0 {
		t.Errorf("%d of %d acknowledged rows are lost: %v", len(lost), len(d.acknowledged), lost)
	}
	t.Logf("%d rows were acknowledged", len(d.acknowledged))
}

// processes lists those of which keep says so, given the words of the command line.
func processes(keep func(pid int, command string) bool) (pids []int) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		text, _ := os.ReadFile(name)
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
		if keep(pid, strings.ReplaceAll(string(text), "\x00", " ")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// kill sends SIGKILL to the one process of podinit's with that role and the test's own, random name.
func (d *database) kill(role string) {
	var pids []int
	d.Await("one "+role, func() bool {
		pids = processes(func(pid int, command string) bool {
			return strings.HasPrefix(command, "podinit "+role) && strings.Contains(command, d.Name) && podtest.ProcessStatus(pid, "Threads") > 1
		})
		return len(pids) == 1
	})
	d.Must(syscall.Kill(pids[0], syscall.SIGKILL))
	d.Await("its end", func() bool { return podtest.ProcessStatus(pids[0], "Threads") < 2 })
}

func TestADeploymentOfPostgreSQLLosesNoRow(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	apply := func(password string) {
		d.Write("pod.yaml", fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {PASSWORD: %s}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
    containers: [{image: postgres, envFrom: [{secretRef: {name: s}}], %s}]}}}}`, password, d.Name, d.app()))
		d.Do(0, d.flags("apply", "--wait", "--image", "*=/", "--max-backoff", "100ms")...)
	}
	livePod := func() string {
		for _, name := range strings.Fields(d.Do(0, "ps", "-q")) {
			if d.Command("wait", "--for", "ready", "--timeout", "0", name).Run() == nil {
				return name
			}
		}
		return ""
	}
	apply("first")
	stop := d.write()
	defer stop()
	d.goesOn("the start")

	apply("second")
	d.goesOn("a changed Secret")
	d.Equal(d.Do(0, "exec", livePod(), "--", "printenv", "PASSWORD"), "second\n")
	d.Contains(runOther(d.Pod, 125, claimPod("", "true")), "claim data is being written by deployment/"+d.Name)
	d.Do(0, "restart", livePod())
	d.goesOn("a restart")
	d.kill("pod")
	d.goesOn("a killed PID 1")
	d.kill("__controller")
	d.Do(0, "gc")
	d.Do(0, "rollout", "status", d.Name)
	d.goesOn("a killed controller")

	// With neither left, as after a reboot, the claim is still the workload's.
	d.kill("__controller")
	d.kill("pod")
	d.Do(0, "gc")
	d.Contains(runOther(d.Pod, 125, claimPod("", "true")), "claim data is being written by deployment/"+d.Name)
	d.Do(0, "rollout", "status", d.Name)
	d.goesOn("both were killed")
	stop()
	d.requireEveryRow(t)
}

func TestAPodOfPostgreSQLLosesNoRow(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.Write("pod.yaml", fmt.Sprintf(`{name: %s, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  apps: [{onFailure: restart, %s}]}`, d.Name, d.app()))
	launcher := d.Command(d.flags("run")...)
	d.Must(launcher.Start())
	stop := d.write()
	defer stop()
	d.goesOn("the start")

	d.Do(0, "restart", d.Name+"/db")
	d.goesOn("a restart")
	podInit := d.Init()
	inits := processes(func(pid int, command string) bool {
		return command == "podinit-init " && podtest.ProcessStatus(pid, "PPid") == podInit
	})
	d.Must(syscall.Kill(inits[0], syscall.SIGKILL))
	d.goesOn("a killed init")

	d.Must(launcher.Process.Kill())
	_ = launcher.Wait()
	_ = d.Command("wait", d.Name).Run()
	d.Do(0, "gc")
	d.Do(0, d.flags("run", "-d")...)
	d.goesOn("a killed launcher")

	d.kill("pod")
	d.Do(0, d.flags("run", "-d")...)
	d.Do(0, "gc")
	d.goesOn("a killed PID 1")
	stop()
	d.requireEveryRow(t)
}
