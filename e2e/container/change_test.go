package container

import (
	"fmt"
	"os"
	"podinit/internal/podtest"
	"strings"
	"testing"
)

func TestAPodWithoutIsolationChangesInPlace(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		p := at(t, `
apps:
- {name: db, command: [sleep, '999']}
- {name: web, env: {PORT: 80}, command: [sh, -c, 'echo port $PORT; exec sleep 999']}
- {name: old, command: [sleep, '999']}
`).Start()
		p.AwaitEvent("ready", "old", 1)
		edit := func(oldAndNew ...string) {
			p.Write("pod.yaml", strings.NewReplacer(oldAndNew...).Replace(p.Read("pod.yaml")))
		}
		restarts := func() string { return fmt.Sprint(p.Live("db").RestartCount, p.Live("web").RestartCount) }
		apply := []string{"apply", "pod.yaml", "--name", p.Name}
		p.Contains(p.Do(0, apply...), "unchanged")

		edit("PORT: 80", "PORT: 81", "name: old", "name: new")
		p.Contains(p.Do(0, apply...), "old removed", "web restarted (env.PORT", "new added")
		p.Await("the new port", func() bool { return strings.Contains(p.Stdout(), "port 81") })
		p.Equal(restarts(), "0 1")

		// What they share restarts them all, in the same process.
		edit("apps:", "holdOnFailure: true\napps:")
		p.Contains(p.Do(0, "reload", p.Name), "db restarted (the pod's holdOnFailure")
		p.Equal(restarts(), "1 2")

		edit("{name: db,", "{name: db, rootfs: fs,")
		p.Contains(p.Do(125, apply...), "rootfs", "isolation")
		p.Equal(restarts(), "1 2")
		p.Stop(143)
	})
}

func TestAChangeKeepsTheEntrypointsVariablesAndCommand(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, "apps:\n- {name: web, command: [sh, -c, 'echo port $(PORT); exec sleep 999']}\n")
	p.Cmd.Args = append(p.Cmd.Args, "--", "sleep", "998")
	p.Cmd.Env = append(os.Environ(), "PORT=9000")
	asPID1(p, "", noCapabilities).Start().AwaitEvent("started", "sleep", 1)
	p.Write("pod.yaml", p.Read("pod.yaml")+"- {name: new, command: [sleep, '999']}\n")
	p.Equal(p.Do(0, "apply", "pod.yaml", "--name", p.Name), "pod/"+p.Name+" configured: new added\n")
	p.Equal(p.Do(0, "reload"), "pod/"+p.Name+" unchanged\n")
	p.Equal(fmt.Sprint(p.Live("web").RestartCount, p.Live("sleep").RestartCount), "0 0")
	p.Stop(143)
}
