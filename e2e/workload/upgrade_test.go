package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// An installation is a copy of podinit that a test can replace, as a package manager would.
type installation struct {
	subject
	program []byte
	version string
}

func (s subject) install() installation {
	var versions struct{ Version string }
	program, err := os.ReadFile(s.Command().Path)
	s.Must(err, json.Unmarshal([]byte(s.Do(0, "version", "-o", "json")), &versions))
	i := installation{s, program, versions.Version}
	i.replace(program)
	return i
}

func (i installation) replace(program []byte) {
	// Were this process to write the file, a fork of it could hold that open, and keep it from being executed.
	write := exec.Command("sh", "-c", "cat >next && chmod 755 next && mv next podinit")
	write.Dir, write.Stdin = i.Dir, bytes.NewReader(program)
	i.Must(write.Run())
}

// upgrade installs a program that differs in its version, and returns that.
func (i installation) upgrade() (version string) {
	version = "9" + i.version[1:]
	i.replace(bytes.ReplaceAll(i.program, []byte(i.version), []byte(version)))
	return version
}

func (i installation) apply(name, manifest string, flags ...string) {
	i.Write("pod.yaml", manifest)
	apply := i.Command(append([]string{"apply", "pod.yaml", "--wait", "--name", name}, flags...)...)
	apply.Path = i.Path("podinit")
	if out, err := apply.CombinedOutput(); err != nil {
		i.Fatalf("apply: %v\n%s", err, out)
	}
}

// load sends requests, over new connections and kept ones, until stop is called. That returns the failures.
func load(addresses ...string) (stop func() []error) {
	var clients sync.WaitGroup
	var done atomic.Bool
	failures := make([]error, 2*len(addresses))
	for i := range failures {
		clients.Go(func() {
			client := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
			defer client.CloseIdleConnections()
			for !done.Load() && failures[i] == nil {
				_, failures[i] = get(client, addresses[i/2])
			}
		})
	}
	return func() []error {
		done.Store(true)
		clients.Wait()
		return failures
	}
}

func TestAnUpgradeKeepsPodsPortsAndConnections(t *testing.T) {
	s := newSubject(t, "")
	installed, echo, knative := s.install(), s.Name+"-echo", s.Name+"-knative"
	t.Cleanup(func() { _ = s.Command("rm", "--force", echo, knative).Run() })
	web, opaque, proxied := s.freeAddress(), s.freeAddress(), s.freeAddress()
	installed.apply(s.Name, server("replicas: 2", "one"), "-p", web+":8080")
	installed.apply(echo, echoer(), "-p", opaque+":8080")
	installed.apply(knative, `{apiVersion: serving.knative.dev/v1, kind: Service, spec: {template: {
  metadata: {annotations: {autoscaling.knative.dev/max-scale: "1"}},
  spec: {containers: [{rootfs: fs, command: [payload, serve]}]}}}}`, "-p", proxied+":8080")
	idle, busy, stream := s.dial(t, web), s.dial(t, web), s.dial(t, opaque)
	s.Equal(idle.get(), "one")
	busy.send(request[:len(request)-2])
	stream.echo("before")
	before, earlier := fmt.Sprint(s.inits()), s.Controller()

	installed.replace(installed.program[:len(installed.program)/2])
	s.Await("a warning", func() bool { return strings.Contains(s.Do(0, "events", s.Name), "stays with its program") })

	stopLoad := load(web, proxied)
	defer stopLoad()
	version := installed.upgrade()
	for _, name := range []string{s.Name, echo, knative} {
		s.Await("its adoption", func() bool { return strings.Contains(s.Do(0, "events", name), "adopted") })
	}
	s.Equal(fmt.Sprint(s.inits()), before)
	s.Contains(s.Do(0, "status", s.Name), installed.version)
	stream.echo("after")
	busy.send("\r\n")
	s.Equal(busy.answer(), "one")

	// The connections of HTTP have moved to the successor, and so follow its rollout.
	installed.apply(s.Name, server("replicas: 2", "two"))
	s.Equal(idle.get()+busy.get(), "twotwo")
	s.Contains(s.Do(0, "status", s.Name), version)
	s.Contains(s.Do(0, "status", echo), installed.version)

	s.Must(stream.conn.Close())
	s.awaitSuccessor(earlier)
	if log := s.Read("state/namespaces/default/controller.log"); log != "" {
		t.Errorf("a controller has crashed:\n%s", log)
	}
	s.Equal(fmt.Sprint(stopLoad()), "[<nil> <nil> <nil> <nil>]")
	s.Equal(idle.get(), "two")
}
