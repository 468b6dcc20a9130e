package runtime

import (
	"fmt"
	"os"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func hook(script string) []specs.Hook {
	return []specs.Hook{
		{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{"PATH=/bin:/usr/bin", "FROM=env"}},
	}
}

func TestHooksRunInOrderAndInPlace(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		note := func(name, dir, extra string) []specs.Hook {
			return hook(fmt.Sprintf(`cat >%s/%s; echo %[2]s $FROM $(uname -n | grep -cx inner) %[3]s >>%[1]s/log`, dir,
				name, extra))
		}
		v := b.path("v")
		// libcontainer names the host only after its createContainer hooks.
		first := newBox(b.T, fast)
		first.Hostname = "inner"
		b.Hostname, b.Linux.Namespaces[3].Path = "", fmt.Sprintf("/proc/%d/ns/uts", first.start())
		b.Process.User.UID = 1000
		b.Hooks = &specs.Hooks{
			Prestart:        note("prestart", v, "$(ls rootfs/dev | wc -l)"),
			CreateRuntime:   note("createRuntime", v, ""),
			CreateContainer: note("createContainer", v, "$(ls dev/null) $(id -u)"),
			StartContainer:  note("startContainer", "/v", "$(id -u) $(grep Seccomp: /proc/self/status)"),
			Poststart:       note("poststart", v, ""),
			Poststop:        append(hook("exit 1"), note("poststop", v, "")...),
		}
		b.must(os.Chmod(b.write("v/log", ""), 0o666))
		pid := b.create()
		created := "prestart env 0 0\ncreateRuntime env 0\ncreateContainer env 1 dev/null 0\n"
		b.equal(b.read("v/log"), created)
		b.do("start", b.id)
		b.awaitFile("v/startContainer")
		b.await("the program", func() bool { return b.inside("cat /proc/1/comm") == "sleep\n" })
		b.contains(b.do("delete", "--force", b.id), "poststop hook", "exit status 1")
		b.contains(b.read("v/log"), created, "startContainer env 1 1000 Seccomp: 2\n", "poststart env 0\n",
			"\npoststop env 0\n")
		for name, want := range map[string]string{
			"createRuntime": fmt.Sprint("creating ", pid), "poststart": fmt.Sprint("running ", pid),
			"poststop": "stopped 0",
		} {
			state := decode[specs.State](b, b.read("v/"+name))
			b.equal(fmt.Sprintln(state.ID, state.Bundle, state.Status, state.Pid), fmt.Sprintln(b.id, b.dir, want))
		}
	})
}

func TestFailedHooks(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		slow := hook("exec sleep 999")
		slow[0].Timeout = new(1)
		for words, hooks := range map[string]specs.Hooks{
			"no luck":  {CreateRuntime: hook("echo no luck >&2; exit 3")},
			"status 4": {CreateContainer: hook("exit 4")},
			"timeout":  {CreateRuntime: slow},
		} {
			hooks.Poststop = hook("echo ran >>" + b.path("v/poststop"))
			b.Hooks = &hooks
			b.save()
			b.refuses(words, "create", b.id)
			b.leftNothing()
		}
		b.equal(b.read("v/poststop"), "ran\nran\nran\n")

		b.shell("echo >/v/ran")
		b.Hooks = &specs.Hooks{StartContainer: hook("exit 1")}
		b.create()
		b.call("start", b.id)
		b.awaitEnd()
		b.equal(b.read("v/ran"), "")
		b.do("delete", b.id)

		b.shell("sleep 999")
		b.Hooks = &specs.Hooks{Poststart: hook("exit 1")}
		b.start()
		b.is("running")
		b.do("delete", "--force", b.id)
		b.Version = "1.3.0"
		b.create()
		b.refuses("poststart hook", "start", b.id)
		b.is("stopped")
	})
}
