package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

func TestBadManifestStartsNothing(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 125, `volumes: [{name: v, hostPath: {path: new, type: DirectoryOrCreate}}]
apps:
- {name: a, rootfs: nosuch, command: [x]}
- {name: a, rootfs: fs, command: [x], onFailur: restart}`)
	p.Contains(
		p.Stderr(),
		"pod.yaml:3:21: apps[0].rootfs: ",
		"pod.yaml:4:10: apps[1].name: ",
		"pod.yaml:4:39: apps[1].onFailur: unknown field; did you mean `onFailure`?",
	)
	p.Equal(p.Read("termination-log"), p.Stderr())
	p.Equal(fmt.Sprint(p.Exists("state"), p.Exists("new"), p.Exists("events")), "false false false")
}

func TestFailureReplacesAnEarlierRunsReports(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{name: a, rootfs: nosuch, command: [x]}]`)
	p.Write("result", `{"status": {"phase": "Succeeded"}}`+strings.Repeat(" old", 500))
	p.Write("events", "old\n")
	p.Equal(p.Start().Ends(125).Status().Phase+p.Read("events"), "Failed")
}

func TestFailedWritesAreReported(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 125, `apps: [{<<: *app, name: a, command: ["true"]}]`, "--result=/dev/full")
	p.Contains(p.Stderr(), "--result is incomplete: no space left on device")
}

func TestLaunchersMessagesFollowTheLogFormat(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 125, `{maxRestarts: 1, apps: [{name: a, rootfs: nosuch, command: [x]}]}`, "--log-format=json")
	var levels []string
	for line := range strings.Lines(p.Stderr()) {
		var entry struct{ Level, Message string }
		p.Must(json.Unmarshal([]byte(line), &entry))
		levels = append(levels, entry.Level+" "+entry.Message[:len("pod.yaml")])
	}
	p.Equal(strings.Join(levels, ", "), "warning pod.yaml, error pod.yaml")
}

func TestFailureHalfwayLeavesNothing(t *testing.T) {
	t.Parallel()
	const manifest = `
volumes: [{name: new, hostPath: {path: new/dir, type: DirectoryOrCreate}}, {name: v, hostPath: {path: v}}, {name: disk, emptyDir: {}}]
apps: [{<<: *app, name: a, command: [touch, /v/ran]}]`
	for message, obstacle := range map[string]string{
		`volume "disk": `:                    "mkdir state && mount -t tmpfs -o nr_inodes=5 full state",
		"podinit needs write access to /sys": `for m in /sys/fs/cgroup/memory /sys/fs/cgroup; do mount -o remount,bind,ro $m 2>/dev/null && break; done`,
		"no space left on device":            "mkdir state && mount -t tmpfs -o nr_inodes=3 full state",
		"--events: open events":              "mkdir events",
	} {
		p := podtest.New(t, manifest)
		p.Wrap(`exec unshare -m sh -c '` + obstacle + ` && "$@"; code=$?; ls state/pods; exit $code' sh "$@"`)
		p.Start().Ends(125).Contains(p.Stderr(), message)
		p.Contains(p.Read("termination-log"), message)
		p.Equal(fmt.Sprint(p.Stdout(), p.Exists("v/ran"), p.Exists("new")), "false false")
	}
}

func TestMissingPrivilegeIsNamed(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "setpriv")
	for _, c := range []struct{ setpriv, app, message string }{
		{"--bounding-set -sys_admin", "", "needs CAP_SYS_ADMIN, which podinit lacks; run it on the host or in a privileged container"},
		{"--bounding-set -sys_time", "securityContext: {capabilities: {add: [SYS_TIME]}}", `app "a": securityContext.capabilities: podinit itself lacks CAP_SYS_TIME`},
		{"--bounding-set -sys_resource", "rlimits: {nofile: 1000000}", `app "a": rlimits.nofile: more than podinit's own hard limit of 900 needs CAP_SYS_RESOURCE`},
	} {
		p := podtest.New(t, `apps: [{name: a, command: ["true"], `+c.app+`}]`)
		p.Wrap(`ulimit -n 900; exec setpriv ` + c.setpriv + ` "$@"`)
		p.Start().Ends(125).Contains(p.Stderr(), c.message)
	}
}

func TestBadSeccompProfileStartsNothing(t *testing.T) {
	t.Parallel()
	for text, message := range map[string]string{
		`{`:                                   "seccomp profile",
		`{}`:                                  "it has no defaultAction",
		`{"defaultAction": "SCMP_ACT_SHRUG"}`: "SCMP_ACT_SHRUG",
		`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mount"], "action": "SCMP_ACT_NOTIFY"}]}`: "not supported in a pod",
	} {
		p := podtest.New(
			t,
			`apps: [{<<: *app, name: a, command: ["true"], securityContext: {seccompProfile: {type: Localhost, localhostProfile: p.json}}}]`,
		)
		p.Write("p.json", text)
		p.Start().Ends(125).Contains(p.Stderr(), "p.json", message)
	}
}

func again(p *podtest.Pod) *exec.Cmd {
	cmd := exec.Command(p.Cmd.Path, "run", "-", "--rm", "--name", p.Name, "--root", "state")
	cmd.Dir, cmd.Stdin = p.Dir, strings.NewReader(`apps: [{name: a, rootfs: fs, command: [echo, again]}]`)
	return cmd
}

func TestNameInUseIsRefused(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`)
	p.AwaitEvent("started", "a", 1)
	out, _ := again(p).CombinedOutput()
	p.Contains(string(out), "a pod named "+p.Name+" is already running")
	p.Stop(143)
}

func TestPodStopsGracefullyWhenItsLauncherIsKilled(t *testing.T) {
	t.Parallel()
	p := podtest.Start(
		t,
		`apps: [{<<: *app, name: a, command: [sh, -c, 'trap "touch /v/ok; exit 0" TERM; touch /v/up /litter; IDLE']}]`,
		"--grace=999",
	)
	p.AwaitFile("v/up")
	p.Signal(syscall.SIGKILL)
	p.Wait()
	p.Equal(
		fmt.Sprint(p.Exists("v/ok"), p.Exists("state/pods/"+p.Name+"/layers"), p.Status().Message),
		"true falsestopped because its launcher died",
	)

	// The next pod of that name removes the empty cgroup and directory.
	var out []byte
	for tries := 0; string(out) != "again\n" && tries < 1000; tries++ {
		out, _ = again(p).CombinedOutput()
	}
	p.Equal(fmt.Sprint(string(out), p.Remains()), "again\n[]")
}

func TestNewerStateIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: ["true"]}]`)
	state := "state/pods/" + p.Name + "/state.json"
	p.Write(state, `{"version": 99}`)
	p.Equal(fmt.Sprint(p.Start().Wait(), p.Read(state)), `125{"version": 99}`)
	p.Contains(p.Stderr(), "was made by a newer podinit (format 99)")
}

func TestSupervisionOutlivesAFullDisk(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
apps:
- <<: *app
  name: a
  onFailure: restart
  command: [sh, -c, '[ -e /v/filled ] && exit; touch /v/filled; exec cp /dev/zero /big']`)
	p.Must(os.Mkdir(p.Path("state"), 0o700))
	p.Wrap(`exec unshare -m sh -c 'mount -t tmpfs -o size=1m small state && exec "$@"' sh "$@"`)
	p.Start().Ends(0).Contains(p.Stderr(), "No space left on device")
}
