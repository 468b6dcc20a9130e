package container

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// entrypointPods are further manifests of the image that TestUnderPodman runs.
var entrypointPods = map[string]string{
	"plain.yaml": `apps: [{name: a, command: [sh, -c, 'echo $WORD; touch /new && echo wrote; echo cron >/proc/1/fd/1']}]`,
	"named.yaml": `{hostname: inner, apps: [{name: a, command: [hostname]}]}`,
	"hog.yaml":   `apps: [{name: hog, command: [dd, if=/dev/zero, of=/dev/null, bs=256M, count=1]}]`,
	"quiet.yaml": `apps: [{name: a, command: [sh, -c, 'echo hello; exec sleep 999']}]`,
	"slow.yaml": `
apps:
- {name: db, command: [sh, -c, 'trap "echo db has saved; exit" TERM; echo db is up; while :; do sleep 0.1; done']}
- {name: web, after: [db], command: [sh, -c, 'trap "" TERM; echo web is up; exec sleep 999']}`,
}

// A podmanRun runs the image, with podman's flags and then the entrypoint's words.
type podmanRun func(t *testing.T, flags []string, words ...string) node.Result

func awaitLog(t *testing.T, container string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		node.Await(t, text, func() bool { return strings.Contains(node.Podman(t, "logs", container).Stdout, text) })
	}
}

func testPrivilegesChangeNothing(t *testing.T, run podmanRun) {
	for _, flags := range []string{"", "--privileged", "--cap-add SYS_ADMIN", "--init --privileged", "--init"} {
		said := run(t, strings.Fields(flags+" -e WORD=inherited"), "/plain.yaml").Exits(0).Stdout
		// The last line does not pass through podinit, so it may overtake the others.
		if lines := slices.Sorted(strings.FieldsSeq(said)); strings.Join(lines, " ") != "cron inherited wrote" {
			t.Errorf("with %q the app printed %q", flags, said)
		}
	}
	run(t, []string{"--privileged"}, "/named.yaml").Exits(0).Prints("inner\n")
	run(t, nil, "/named.yaml").Exits(125).Says("hostname: needs isolation")
}

func testEveryAppGetsTermInTime(t *testing.T, run podmanRun) {
	// QUIT is the stop signal of an image that is built on nginx's.
	run(t, []string{"-d", "--name", "slow", "--stop-signal", "QUIT"}, "/slow.yaml").Exits(0)
	awaitLog(t, "slow", "db is up", "web is up")
	node.Podman(t, "stop", "slow").Exits(0)
	node.Podman(t, "logs", "slow").Says("db has saved")
}

func testRootFindsThePod(t *testing.T, run podmanRun) {
	for name, flags := range map[string]string{"capless": "--cap-drop all", "under-init": "--init --cap-drop all"} {
		run(t, strings.Fields(flags+" -d --user 65534 --name "+name), "/quiet.yaml").Exits(0)
		awaitLog(t, name, "hello")
		const script = `podinit status; podinit logs; podinit events; podinit exec a id -u; podinit restart a; podinit why`
		node.Podman(t, "exec", "-u", "0", name, "sh", "-ec", script).Exits(0).
			Says("pod quiet: Running", "hello\n", "a started", "65534\n", "stopped on request of uid 0")
		node.Podman(t, "exec", "-u", "101:65534", name, "sh", "-c", "ls /dev/shm/podinit-65534-*").
			Says("Permission denied")
		expectNothingWritten(t, name)
		node.Podman(t, "stop", name).Exits(0)
		node.Podman(t, "logs", name).Says("pod quiet was stopped by SIGTERM (exit 143)")
	}
}

func testOOMKillIsNamed(t *testing.T, run podmanRun) {
	run(t, []string{"--memory", "64m", "--memory-swap", "64m"}, "/hog.yaml").Exits(137).Says("hog ran out of memory")
}

func TestAManifestFromAPipeIsReadOnceByAPrivilegedEntrypoint(t *testing.T) {
	t.Parallel()
	p := command(t, podtest.Binary(t), "run", "--rm", "-")
	p.Cmd.Stdin = strings.NewReader(`apps: [{name: a, command: [sh, -c, 'echo $PODINIT_ROOT']}]`)
	asPID1(p, "", "").Start().Ends(0).Equal(p.Stdout(), p.Path("state")+"\n")
}

func TestAnAppOfAnotherUserGetsItsOwnLogin(t *testing.T) {
	t.Parallel()
	const report = `command: [sh, -c, 'echo $USER,$LOGNAME,$HOME,$MAIL,$XDG_RUNTIME_DIR,$SUDO_USER,$XDG_CACHE_HOME,$XDG_DATA_HOME']`
	p := subreaper(t, `
apps:
- {name: same, role: init, `+report+`}
- {name: named, role: init, securityContext: {user: nobody}, `+report+`}
- {name: nameless, securityContext: {runAsUser: 54321}, env: {MAIL: own}, `+report+`}`, "--log-format", "raw")
	p.Cmd.Env = append(os.Environ(), strings.Fields(`USER=root LOGNAME=root HOME=/root MAIL=/var/mail/root
		XDG_RUNTIME_DIR=/run/user/0 SUDO_USER=me XDG_CACHE_HOME=/root/.cache XDG_DATA_HOME=/data`)...)
	p.Start().Ends(0).Equal(p.Stdout(), `root,root,/root,/var/mail/root,/run/user/0,me,/root/.cache,/data
nobody,nobody,/nonexistent,,,,,/data
,,/,own,,,,/data
`)
}

func TestACommandThatDiesOfAStopHasNotFailed(t *testing.T) {
	t.Parallel()
	p := command(t, podtest.Binary(t), "run", "--name", "one", "--", "sh", "-c", "touch v/up; exec sleep 999").Start()
	p.AwaitFile("v/up")
	p.Signal(syscall.SIGTERM)
	p.Equal(strconv.Itoa(p.Wait())+p.Stderr(), "143")
	p.Contains(p.Do(0, "why", "one"), "pod one was stopped by SIGTERM (exit 143)")
}

func TestAnotherContainerCannotUseASocketInSharedMemory(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	p := command(t, podtest.Binary(t), "run", "pod.yaml")
	p.Cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	p.Write(
		"pod.yaml",
		`apps: [{name: a, command: `+shell(podtest.Binary(t)+" status && touch v/up; exec sleep 99")+`}]`,
	)
	asPID1(p, "mount --bind "+shared+" /dev/shm; "+readOnlyDev, noCapabilities).Start().AwaitFile("v/up")
	roots, _ := filepath.Glob(shared + "/podinit-*")
	p.Equal(strings.Repeat("root", len(roots)), "root")
	node.Run(t, podtest.Binary(t), "status", "--root", roots[0]).Exits(125).Says("only podinit's own user and root")
	p.Signal(syscall.SIGTERM)
	p.Ends(143)
}
