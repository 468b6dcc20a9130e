package e2e

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

// everyUser are the tests that any ordinary user passes. They use each command.
var everyUser = []string{
	"TestManualRequestsSpendNoBudget",
	"TestAttachedPodAnswersToo",
	"TestBackOffAndPreviousLogs",
	"TestEventsFollowEndsWithThePod",
	"TestUnknownTargetsAndCompletion",
	"TestExecReadsAHeldPodsFiles",
	"TestUserGetsATerminal",
	"TestUserPublishesAPort",
	"TestEachRunHasAFreshLayer",
	"TestAppsWithoutASharedProcessNamespace",
	"TestUserRunsEachCommand",
	"TestUserHasItsIDs",
	"TestUserHasItsLimits",
	"TestUserLeavesNoProcessToTheNextRun",
	"TestUserSeesTheHostReadOnly",
	"TestUserAddsImages",
	"TestUserCollectsAKilledPod",
	"TestUserHasItsOwnStateRoot",
	"TestUserSharesTheHostsNamespaces",
}

func TestAsAUserWithSubordinateIDsAndCgroups(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Equipped, slices.Concat(everyUser, []string{
		"TestDetachedPodFromStartToRemoval",
		"TestKilledPid1IsLostAndCollected",
		"TestMetricsParse",
		"TestExec",
		"TestExecEndsWithItsClientOrItsApp",
		"TestCgroupOOMIsToldFromSIGKILL",
		"TestCgroupForkBombIsCleanedUp",
		"TestImageSuppliesWhatTheManifestLeavesOut",
		"TestIdentity",
		"TestVolumes",
		"TestPid1IsClosedToApps",
		"TestBinaryCannotBeOverwrittenThroughProc",
		"TestAppcHandlersAndEnvironment",
		"TestExecOnATerminal",
		"TestControlSocketWithCurl",
		"TestHooksRunInOrderOverOneLayer",
	})...)
}

func TestAsAUserWithOneIDAndNoCgroup(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Bare, everyUser...)
}

func TestUserRunsEachCommand(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	matches(p, p.Do(0, "ps"), `2/2 +Running`)
	matches(p, p.Do(0, "status"), `^└─ web +running for `)
	p.Equal(p.Do(0, "exec", "web", "--", "id", "-u"), "0\n")
	p.Contains(p.Do(0, "metrics"), `app="web"`)
	p.Do(0, "signal", "KILL", "db")
	p.Do(137, "wait")
	p.Contains(p.Do(0, "why"), "group stack gave up")
	p.Contains(p.Do(0, "events"), "db exited (exit 137)")
	p.Equal(p.Do(0, "logs", "setup"), "prepared\n")
	p.Do(0, "rm", p.Name)
	p.Equal(fmt.Sprint(p.Remains()), "[]")
}

func TestUserGetsATerminal(t *testing.T) {
	t.Parallel()
	p := detachedShop(t)
	master, terminal := newTerminal(p)
	cmd := p.Command("exec", "-it", "web", "--", "sh", "-c", "tty; read -r word; exit $word")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	p.Must(cmd.Start())
	line, err := bufio.NewReader(master).ReadString('\n')
	p.Must(err)
	_, err = master.WriteString("7\r")
	p.Must(err)
	p.Equal(fmt.Sprint(strings.TrimSpace(line), " ", cmd.Wait()), "/dev/pts/0 exit status 7")
}

func TestUserPublishesAPort(t *testing.T) {
	t.Parallel()
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := podtest.New(
		t,
		`apps: [{<<: *app, name: a, command: [httpd, -f, -h, /v], readinessProbe: {tcpSocket: {port: 80}}}]`,
		"-p",
		spare.Addr().String()+":80",
	)
	p.Write("v/index.html", "served")
	p.Must(spare.Close())
	p.Detach().Do(0, "wait", "--for", "ready")
	p.Equal(output(p, exec.Command("curl", "-sS", "--noproxy", "*", spare.Addr().String())), "served")
}

func ownerOf(p *podtest.Pod, name string) string {
	var stat syscall.Stat_t
	p.Must(syscall.Stat(p.Path(name), &stat))
	return fmt.Sprint(stat.Uid, ":", stat.Gid)
}

func TestUserHasItsIDs(t *testing.T) {
	t.Parallel()
	as := func(context string) string {
		return `apps: [{<<: *app, name: a, command: [touch, /v/made], securityContext: {` + context + `}}]`
	}
	p := podtest.Run(t, 0, as(""))
	p.Equal(ownerOf(p, "v/made"), fmt.Sprint(os.Getuid(), ":", os.Getgid()))
	if podtest.User() == podtest.Bare {
		p := podtest.Run(t, 125, as("runAsUser: 7"))
		p.Contains(p.Stderr(), `app "a": runAsUser 7: without subordinate ids there is only 0`)
		p.Equal(p.Read("events"), "")
		p.Contains(podtest.Run(t, 125, as("user: web")).Stderr(), "user 101: without subordinate ids")
		return
	}
	p = podtest.Run(t, 0, as("runAsUser: 7, runAsGroup: 9"))
	p.Equal(
		ownerOf(p, "v/made"),
		map[podtest.UserKind]string{"": "7:9", podtest.Equipped: "200006:200008"}[podtest.User()],
	)
	if podtest.User() == podtest.Equipped {
		p.Contains(
			podtest.Run(t, 125, as("runAsUser: 65537")).Stderr(),
			"runAsUser 65537: it is past your subordinate ids",
		)
	}
}

func TestUserHasItsLimits(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `apps: [{<<: *app, name: a, resources: {limits: {memory: 64Mi}},
  command: [sh, -c, 'cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes 2>/dev/null; true']}]`)
	if podtest.User() == podtest.Bare {
		p.Ends(125).
			Contains(p.Stderr(), `app "a": resources.limits.memory cannot be enforced`, "delegated to your user")
	} else {
		p.Equal(p.Ends(0).Stdout(), "67108864\n")
	}
}

func TestUserLeavesNoProcessToTheNextRun(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 1, `
exitPolicy: onAnyFailure
shareProcessNamespace: true
apps:
- {<<: *app, name: other, command: [sh, -c, '(setsid sleep 777 &); exec sleep 888']}
- <<: *app
  name: a
  onFailure: restart
  maxRestarts: 2
  command:
  - sh
  - -c
  - |
    until pidof sleep >/dev/null && ps -o args | grep -q '^sleep 777'; do usleep 10000; done
    ps -o stat,args | grep -v ^Z | grep -c 'sleep [9]99\|[h]opper'
    (setsid sleep $((998 + 1)) &)
    echo 'sh /tmp/hop""per &' >/tmp/hop""per; setsid sh /tmp/hop""per
    exit 1`)
	p.Equal(linesOf(p.Stdout(), "a"), "0\n0\n0\n")
}

func TestUserSeesTheHostReadOnly(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
volumes: [{name: v, hostPath: {path: v}}]
apps:
- name: a
  volumeMounts: [{name: v, mountPath: /usr/share/new/place}]
  command: [sh, -c, 'for d in / /etc /usr/share /usr/bin /tmp /usr/share/new/place; do touch $d/x 2>&1 | grep -c Read-only; done; ls /tmp; ls /usr/bin/env /usr/share/doc/libc6/copyright']`)
	p.Equal(
		fmt.Sprint(p.Stdout(), p.Exists("v/x")),
		"1\n1\n1\n1\n0\n0\nx\n/usr/bin/env\n/usr/share/doc/libc6/copyright\ntrue",
	)
}

func TestUserSharesTheHostsNamespaces(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
hostNetwork: true
hostIPC: true
apps: [{<<: *app, name: a, command: [sh, -c, 'readlink /proc/self/ns/net; ls -d /sys/class/net/lo; head -c3 /dev/urandom | wc -c']}]`)
	own, _ := os.Readlink("/proc/self/ns/net")
	p.Equal(p.Stdout(), own+"\n/sys/class/net/lo\n3\n")
}

func TestUserAddsImages(t *testing.T) {
	t.Parallel()
	p := podtest.New(
		t,
		`apps: [{name: a, image: localhost/app:1, imagePullPolicy: Never, volumeMounts: [{name: bin, mountPath: /bin}],
  command: [sh, -c, 'ls /d; stat -c %u /d/new']}]
volumes: [{name: bin, hostPath: {path: fs/bin}}]`,
	)
	imagetest.Tags{"localhost/app:1": imagetest.Of(
		imagetest.Tar("d/old=x", "gone=x", "node#1:3"),
		imagetest.Tar("d/.wh..wh..opq=", "d/new=x owner=101:102 mode=0", ".wh.gone="),
	)}.Layout().Write(p.Path("layout"))
	p.Do(0, "image", "import", "oci:layout")
	p.Equal(
		p.Start().Ends(0).Stdout(),
		map[bool]string{true: "new\n0\n", false: "new\n101\n"}[podtest.User() == podtest.Bare],
	)
	p.Do(0, "image", "rm", "localhost/app:1")
	p.Equal(output(p, exec.Command("find", p.Path("state/images"), "-name", "new")), "")
}

func TestUserCollectsAKilledPod(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sh, -c, 'mkdir -p /a/b; chown 5 /a; chmod 0 /a; touch /v/up; exec sleep 999']}]`).
		Keep().
		Detach()
	p.AwaitFile("v/up")
	p.Must(syscall.Kill(p.Init(), syscall.SIGKILL))
	p.Await("its end", func() bool { return strings.Contains(p.Do(0, "ps"), "Lost") })
	p.Equal(p.Do(0, "gc")+p.Do(0, "gc")+fmt.Sprint(p.Remains()), p.Name+"\n[]")
}

func TestUserHasItsOwnStateRoot(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: ["true"]}]`)
	run := func(env ...string) string {
		cmd := exec.Command("sh", "-c", `"$0" run pod.yaml && "$0" ps`, podtest.Binary(t))
		cmd.Dir, cmd.Env = p.Dir, append(os.Environ(), env...)
		return output(p, cmd)
	}
	roots := map[string]string{"PODINIT_ROOT=named": "named"}
	if podtest.User() != "" {
		roots["XDG_STATE_HOME="+p.Path("xdg")], roots["HOME="+p.Dir] = "xdg/podinit", ".local/state/podinit"
	}
	for variable, root := range roots {
		matches(p, run(variable), `^pod .* Succeeded`)
		p.Equal(fmt.Sprint(p.Exists(root+"/pods/pod")), "true")
	}
}
