package application

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

// start runs a command in the foreground, on the lab's state root.
func (l lab) start(args ...string) {
	l.Cmd.Args = slices.Concat(l.Cmd.Args[:1], args, []string{"--root", "state", "--image", "*=./fs"})
	l.Start()
}

func TestAllRunsInTheForegroundUntilCtrlC(t *testing.T) {
	l := newLab(t)
	server := podSpec("web", "echo web speaks; mkdir /www; echo page > /www/index.html; httpd -p 8080 -h /www; IDLE", "", usesKeys)
	l.put("app/a.yaml", workload("apps/v1", "Deployment", "web", selecting("web"), server), secret("keys", "hunter1"),
		service("web", "ports: [{port: 80, targetPort: 8080}]"), job("once", "echo once speaks", ""))
	l.put("app/b.yaml", nativePod("native", "until wget -qO- http://web; do sleep 0.05; done; IDLE"))
	l.start("up", "app")
	for _, text := range []string{"web speaks", "once speaks", "page"} {
		l.Await(text, func() bool { return strings.Contains(l.Stdout(), text) })
	}
	l.Contains(l.Do(125, "run", "app", "--image", "*=./fs"), "deployment/web: is running already")
	l.Signal(syscall.SIGINT)
	l.Wait()
	l.lacks(l.Do(0, "ps"), "Running", "Available")
	l.lacks(l.Read("state/applications/default.json"), "Secret")
	l.Do(0, "down", "app")
	l.Equal(l.stored()+strings.Join(l.Remains(), " "), "")
}

func TestARunOfManyEndsWithTheirFailure(t *testing.T) {
	l := newLab(t)
	l.put("a.yaml", job("one", "echo one speaks", ""))
	l.put("b.yaml", nativePod("two", "exit 7"))
	l.Contains(l.Do(125, "run", "a.yaml", "b.yaml", "--result", "r"), "--result is for one pod or workload")
	l.start("run", "a.yaml", "b.yaml", "--rm")
	l.Ends(7)
	l.Contains(l.Stdout(), "one speaks")
	l.Equal(l.stored(), "")
}

func TestTheForegroundsPodsEndWithIt(t *testing.T) {
	l := newLab(t)
	l.put("a.yaml", deployment("web", ""), pod("lone", ""))
	l.start("run", "a.yaml")
	l.starts("web", "")
	l.starts("lone", "")
	l.Signal(syscall.SIGKILL)
	// Their output is its own, and ends only with them.
	l.Wait()
	l.Await("the pods to end", func() bool { return !strings.Contains(l.Do(0, "ps"), "Running") })
}
