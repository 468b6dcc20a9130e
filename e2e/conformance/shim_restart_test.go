//go:build conformance

package conformance

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"podinit/internal/podtest"
	"podinit/internal/podtest/cri"
	"podinit/internal/podtest/node"
)

const restartsOnFailure = "apps: [{name: app, onFailure: restart, maxRestarts: 2}]"

// inGap starts a Pod, and leaves its container without a process until the mark "go" is there again.
func (r row) inGap(fields ...string) kubeletPod {
	mark(r.T, "go")
	p := r.pod("Never", `apps: [{name: app, onFailure: restart, `+
		`lifecycle: {preStart: {exec: {command: [sh, -c, 'until rm /marks/go; do sleep .1; done 2>/dev/null']}}}}]`,
		container("app", serve, fields...))
	p.ready("app")
	p.crash("app", 1)
	return p
}

var restartRows = map[string]func(row){
	"unseen-by-the-kubelet": func(r row) {
		p := r.pod("Never", restartsOnFailure, container("app", "echo run >>/kept; echo last words >&2; "+untilCrash,
			"lifecycle: {postStart: {exec: {command: [sh, -c, 'echo hook >>/marks/hooks']}}}"))
		const cgroup = "cd /sys/fs/cgroup; cd memory 2>/dev/null; stat -c %i ."
		before := p.exec("app", cgroup)
		p.crash("app", 1)
		p.awaitLines("app", "up", 2)
		if got := p.exec("app", "cat /kept /marks/hooks; "+cgroup); got != "run\nrun\nhook\n"+before {
			r.Errorf("want the files and the cgroup %q kept, and one hook: %q", before, got)
		}
		node.Run(r.T, "podinit", "metrics", p.name).Exits(0).Says(`app="app"} 1`)
		p.crash("app", 2)
		p.crash("app", 3)
		status := statusOf(p.endsAs(corev1.PodFailed), "app")
		if status.RestartCount != 0 || status.LastTerminationState.Terminated != nil || status.State.Terminated.ExitCode != 3 {
			r.Errorf("ended as %s", &status)
		}
		expect(r.T, status.State.Terminated.Message, "app gave up after 2 restarts", "3 runs")
		p.awaitLines("app", "podinit: app restarts", 1)
		node.Run(r.T, "podinit", "why", p.name).Says("app gave up after 2 restarts")
	},
	"pid-exec-and-debug": func(r row) {
		p := r.pod("Never", restartsOnFailure, container("app", untilCrash))
		c := p.cri("app")
		pid := func() string {
			return regexp.MustCompile(c.ID + ` +(\d+)`).FindStringSubmatch(node.Ctr(r.T, "task", "ls").Stdout)[1]
		}
		first, session := pid(), make(chan error)
		p.awaitLines("app", "up", 1)
		go func() {
			_, err := c.Exec("sh", "-c", "touch /marks/crash; sleep 999")
			session <- err
		}()
		if err := <-session; err == nil || !strings.Contains(err.Error(), "exit 137") {
			r.Errorf("a session should die with its run: %v", err)
		}
		p.awaitLines("app", "up", 2)
		namespace, err := os.Readlink("/proc/" + pid() + "/ns/pid")
		must(r.T, err)
		if got := p.exec("app", "readlink /proc/1/ns/pid"); pid() == first || got != namespace+"\n" {
			r.Errorf("the pids are %s and %s; exec is in %s, and the run in %s", first, pid(), got, namespace)
		}
		// A static pod can have no ephemeral container, so this asks as the kubelet would.
		sandbox := p.sandbox()
		config := sandbox.ContainerConfig("debugger", busybox, "readlink", "/proc/1/ns/pid")
		config.Linux.SecurityContext.NamespaceOptions = &runtime.NamespaceOption{Pid: runtime.NamespaceMode_TARGET, TargetId: c.ID}
		debugger, err := sandbox.Start(config)
		must(r.T, err)
		criTest(r).awaitLines(debugger, namespace, 1)
	},
	"gap-exec-probes-are-discarded": func(r row) {
		// A probe that the crash cuts short fails, so one failure must not count.
		probe := strings.Replace(execProbe(`["true"]`), "failureThreshold: 1", "failureThreshold: 2", 1)
		p := r.inGap("livenessProbe: "+probe, "readinessProbe: "+probe)
		p.awaitDiscardedProbes("app", 18)
		if !p.running("app").Ready {
			r.Error("it is no longer ready")
		}
		mark(r.T, "go")
		p.awaitLines("app", "up", 2)
	},
	"gap-tcp-readiness-fails": func(r row) {
		p := r.inGap("readinessProbe: " + tcpProbe)
		p.until("app", "to be unready", func(s corev1.ContainerStatus) bool { return !s.Ready })
		mark(r.T, "go")
		p.ready("app")
	},
	"gap-tcp-liveness-kills": func(r row) {
		p := r.inGap("livenessProbe: "+tcpProbe, "startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 600}")
		if ended := p.terminated("app"); ended.ExitCode != 3 {
			r.Errorf("want the last run's code: %s", ended)
		}
	},
	"tree": testTree,
}

// sandbox finds the Pod's ready sandbox.
func (p kubeletPod) sandbox() *cri.Pod {
	p.Helper()
	listed, err := cri.Call(p.client.ListPodSandbox, &runtime.ListPodSandboxRequest{})
	must(p.T, err)
	i := slices.IndexFunc(listed.Items, func(s *runtime.PodSandbox) bool {
		return s.Metadata.Name == p.name && s.State == runtime.PodSandboxState_SANDBOX_READY
	})
	if i < 0 {
		p.Fatal("the Pod has no sandbox")
	}
	return &cri.Pod{Client: p.client, ID: listed.Items[i].Id, Config: &runtime.PodSandboxConfig{
		Metadata:     listed.Items[i].Metadata,
		LogDirectory: marksOf(p.T),
		Linux: &runtime.LinuxPodSandboxConfig{
			SecurityContext: &runtime.LinuxSandboxSecurityContext{NamespaceOptions: &runtime.NamespaceOption{}},
		},
	}}
}

// testTree crashes db of examples/tree.yaml until its group gives up and the root restarts
// everything, under the kubelet and under `podinit run`.
func testTree(r row) {
	const crashes, starts = 5, 4 + 4 + 4
	example := read(r.T, podtest.Project(r.T, "examples/tree.yaml"))
	tree := example[strings.Index(example, "\ngroups:"):]
	names := []string{"db", "cache", "api", "worker"}
	script := func(dir, name string) string {
		return `trap "exit 0" TERM; echo ` + name + ` >>` + dir + `/up; until rm ` + dir + `/crash-` + name +
			` 2>/dev/null; do sleep .2; done; exit 3`
	}
	play := func(pod string) []string {
		ups := func() int { text, _ := os.ReadFile(marksOf(r.T) + "/up"); return strings.Count(string(text), "\n") }
		for crash := range crashes {
			node.Await(r.T, "the apps", func() bool { return ups() == len(names)+crash })
			mark(r.T, "crash-db")
		}
		node.Await(r.T, "the root's restart", func() bool { return ups() == starts })
		must(r.T, os.Remove(marksOf(r.T)+"/up"))
		var events []string
		node.Await(r.T, "the events", func() bool {
			events = eventsOf(r, pod)
			return strings.Count(strings.Join(events, "\n"), "ready ") == starts
		})
		return events
	}

	native := tree
	for _, name := range names {
		native = strings.Replace(native, name+", <<: *idle", name+", command: [sh, -c, "+strconv.Quote(script(marksOf(r.T), name))+"]", 1)
	}
	run := exec.Command("podinit", "run", "--isolation=none", write(r.T, "native-tree.yaml", native))
	must(r.T, run.Start())
	want := play("native-tree")
	must(r.T, run.Process.Signal(syscall.SIGTERM))
	must(r.T, run.Wait())

	var containers []string
	for _, name := range names {
		containers = append(containers, container(name, script("/marks", name)))
	}
	p := r.pod("Never", strings.ReplaceAll(tree, ", <<: *idle", ""), containers...)
	if got := play(p.name); !slices.Equal(got, want) || !slices.Contains(want, "gaveUp  storage GroupGaveUp 0") {
		r.Errorf("under the kubelet:\n%s\n\nunder podinit run:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// eventsOf returns a pod's events, less their times and their words.
func eventsOf(r row, pod string) (events []string) {
	for line := range strings.Lines(node.Run(r.T, "podinit", "events", "-o", "json", pod).Exits(0).Stdout) {
		var e struct {
			Type, App, Group, Reason string
			ExitCode                 int
		}
		must(r.T, json.Unmarshal([]byte(line), &e))
		if e.Type != "warning" {
			events = append(events, strings.Join([]string{e.Type, e.App, e.Group, e.Reason, strconv.Itoa(e.ExitCode)}, " "))
		}
	}
	return events
}
