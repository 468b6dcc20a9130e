package stress

import (
	"fmt"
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
	t        trial
	programs string

	mu           sync.Mutex
	acknowledged []string
}

func newDatabase(t trial) *database {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		podtest.Missing(t, "the package postgresql")
	}
	return &database{Pod: t.pod(""), t: t, programs: filepath.Dir(servers[len(servers)-1])}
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
	return append(verb, "pod.yaml", "-p", "127.0.0.1:5432:5432", "-e", "PATH=/usr/bin:/bin:"+d.programs)
}

func (d *database) query(sql string) (string, error) {
	cmd := exec.Command(d.programs+"/psql", "-XAtq", "-h", "127.0.0.1", "-U", "postgres", "-c", sql)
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

// goesOn waits until the server has taken some more rows, and then for a random time.
func (d *database) goesOn(after string) {
	before := d.count()
	d.Await("rows after "+after, func() bool { return d.count() >= before+5 })
	d.t.pauseUpTo(50 * time.Millisecond)
}

// finish requires every acknowledged row, and removes the server.
func (d *database) finish() {
	out, err := d.query("select n from rows")
	d.Must(err)
	stored := strings.Fields(out)
	lost := slices.DeleteFunc(slices.Clone(d.acknowledged), func(n string) bool { return slices.Contains(stored, n) })
	if len(lost) > 0 {
		d.t.Errorf("%d of %d acknowledged rows are lost: %v", len(lost), len(d.acknowledged), lost)
	}
	d.t.Logf("%d rows were acknowledged", len(d.acknowledged))
	d.Do(0, "rm", "-f", d.Name)
	collect(d.Pod)
}

// kill sends SIGKILL to the cell's one process with that command line.
func (d *database) kill(command ...string) {
	var pids []int
	d.Await(fmt.Sprint("one ", command), func() bool {
		pids = running(command...)
		if len(command) > 1 {
			pids = podinits(command[1])
		}
		return len(pids) == 1
	})
	d.Must(syscall.Kill(pids[0], syscall.SIGKILL))
	d.Await("its end", func() bool { return !slices.Contains(others(), pids[0]) })
}

func (d *database) applyDeployment(password string) {
	d.Write("pod.yaml", fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {PASSWORD: %s}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
    containers: [{image: postgres, envFrom: [{secretRef: {name: s}}], %s}]}}}}`, password, d.Name, d.app()))
	d.Do(0, d.flags("apply", "--wait", "--image", "*=/", "--max-backoff", "100ms")...)
}

func (d *database) readyPod() (ready string) {
	d.Await("a ready pod", func() bool {
		for name := range strings.FieldsSeq(d.Do(0, "ps", "-q")) {
			if d.Command("wait", "--for", "ready", "--timeout", "0", name).Run() == nil {
				ready = name
			}
		}
		return ready != ""
	})
	return ready
}

func (d *database) refusesAnotherWriter() {
	d.Write("other.yaml", `
volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]
apps: [{name: a, command: ["true"], volumeMounts: [{name: d, mountPath: /tmp/d}]}]`)
	d.Contains(d.Do(125, "run", "other.yaml"), "claim data is being written by deployment/"+d.Name)
}

func TestFaultPostgresDeployment(t *testing.T) {
	inPod(t, func(t trial) {
		d := newDatabase(t)
		d.applyDeployment("first")
		stop := d.write()
		defer stop()
		d.goesOn("the start")
		for round := range load(10, 1) {
			password := fmt.Sprint("secret-", round)
			d.applyDeployment(password)
			d.goesOn("a changed Secret")
			d.Equal(d.Do(0, "exec", d.readyPod(), "--", "printenv", "PASSWORD"), password+"\n")
			d.refusesAnotherWriter()
			d.Do(0, "restart", d.readyPod())
			d.goesOn("a restart")
			d.kill("podinit", "pod")
			d.goesOn("a killed PID 1")
			d.kill("podinit", "__controller")
			d.Do(0, "gc")
			d.Do(0, "rollout", "status", d.Name)
			d.goesOn("a killed controller")

			// With neither left, as after a reboot, the claim is still the workload's.
			d.KillNamespaces()
			d.kill("podinit", "pod")
			d.Do(0, "gc")
			d.refusesAnotherWriter()
			d.Do(0, "resume")
			d.Do(0, "rollout", "status", d.Name)
			d.goesOn("both were killed")
		}
		stop()
		d.finish()
	})
}

func TestFaultPostgresPod(t *testing.T) {
	inPod(t, func(t trial) {
		d := newDatabase(t)
		d.Write("pod.yaml", fmt.Sprintf(`{name: %s, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  apps: [{onFailure: restart, %s}]}`, d.Name, d.app()))
		launcher := d.Command(d.flags("run")...)
		d.Must(launcher.Start())
		stop := d.write()
		defer stop()
		d.goesOn("the start")
		d.Must(launcher.Process.Kill())
		_ = launcher.Wait()
		_ = d.Command("wait", d.Name).Run()
		d.Do(0, "gc")
		d.Do(0, d.flags("run", "-d")...)
		d.goesOn("a killed launcher")
		for range load(10, 1) {
			d.Do(0, "restart", d.Name+"/db")
			d.goesOn("a restart")
			d.kill("podinit-init")
			d.goesOn("a killed init")
			d.kill("podinit", "pod")
			d.Do(0, d.flags("run", "-d")...)
			d.Do(0, "gc")
			d.goesOn("a killed PID 1")
		}
		stop()
		d.finish()
	})
}
