package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"podinit/internal/podtest/cri"
	"podinit/internal/podtest/node"
	"podinit/oci/managed"
)

const shimFlag = "--runtime=io.containerd.podinit.v2"

// TestShim runs containers through podinit's shim, by ctr and by CRI, on the machine's containerd.
func TestShim(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, testShim)
}

func testShim(t *testing.T) {
	client := node.StartContainerdWithShim(t, node.Busybox(t))
	t.Run("ctr", testShimByCtr)
	t.Run("cri", func(t *testing.T) {
		cases := map[string]func(criTest){
			"holder":         testHolder,
			"oom":            testOOM,
			"bad-annotation": testBadAnnotation,
			"in-place":       testRestartsInPlace,
			"after":          testAfterWithProbe,
			"hooks":          testHooksAndProbesAreConfined,
			"terminal":       testTerminalAcrossRuns,
			"next-life":      testNextLife,
			"libcontainer":   testRestartUnderLibcontainer,
		}
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(criTest{t, client})
			})
		}
	})
	t.Run("many-layers", testManyLayers)
	t.Run("containerd-restarts", func(t *testing.T) { testContainerdRestarts(criTest{t, client}) })
	t.Run("shim-is-killed", func(t *testing.T) { testShimIsKilled(criTest{t, client}) })
	node.AwaitNoShimRemains(t)
}

func testShimByCtr(t *testing.T) {
	task := func(t *testing.T, args ...string) node.Result {
		t.Helper()
		return node.Ctr(t, append([]string{"task"}, args...)...)
	}
	is := func(t *testing.T, id, status string) bool {
		return regexp.MustCompile(`(?m)^` + id + ` +\d+ +` + status).MatchString(task(t, "ls").Stdout)
	}
	runAll(t, map[string]func(*testing.T){
		"run": func(t *testing.T) {
			node.Ctr(t, "run", "--rm", shimFlag, busybox, "run", "sh", "-c", "echo $$; echo err >&2; exit 7").
				Exits(7).Prints("1\n").Says("err")
		},
		"stdin": func(t *testing.T) {
			node.RunWith(t, func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader("one\n") },
				"ctr", "-n", "k8s.io", "run", "--rm", shimFlag, busybox, "stdin", "head", "-n1").Exits(0).Prints("one\n")
		},
		"terminal": func(t *testing.T) {
			// ctr insists on having a terminal itself.
			command := "ctr -n k8s.io run --rm -t " + shimFlag + " " + busybox + " terminal sh -c 'test -t 0 && exit 4'"
			node.Run(t, "script", "-qec", command, "/dev/null").Exits(4)
		},
		"log-file": func(t *testing.T) {
			log := node.Scratch(t, "new/file.log")
			node.Ctr(t, "run", "--rm", "--log-uri=file://"+log, shimFlag, busybox, "file", "echo", "filed").Exits(0)
			expect(t, read(t, log), "filed\n")
		},
		"log-program": func(t *testing.T) {
			log := node.Scratch(t, "program.log")
			program := write(t, "logger", "#!/bin/sh\nexec 5>&-\nexec /bin/cat <&3 >"+log+"\n")
			must(t, os.Chmod(program, 0o755))
			node.Ctr(t, "run", "--rm", "--log-uri=binary://"+program, shimFlag, busybox, "logged", "echo", "piped").Exits(0)
			node.Await(t, "the line", func() bool { text, _ := os.ReadFile(log); return string(text) == "piped\n" })
		},
		"cannot-start": func(t *testing.T) {
			node.Ctr(t, "run", "--rm", shimFlag, busybox, "absent", "missing").Exits(1).Says("missing", "not found")
		},
		"lifecycle": func(t *testing.T) {
			const id = "lifecycle"
			node.Ctr(t, "run", "--detach", "--memory-limit=67108864", shimFlag, busybox, id, "sleep", "999").Exits(0)
			task(t, "exec", "--exec-id=e", id, "sh", "-c", "cat /proc/1/comm; exit 5").Exits(5).Prints("sleep\n")
			task(t, "pause", id).Exits(0)
			if !is(t, id, "PAUSED") {
				t.Error("it is not paused")
			}
			task(t, "resume", id).Exits(0)
			if ps := task(t, "ps", id).Exits(0); strings.Count(ps.Stdout, "\n") != 2 {
				t.Errorf("want one process from %s", ps)
			}
			task(t, "metrics", id).Exits(0).Says("67108864")
			task(t, "kill", "--signal=KILL", id).Exits(0)
			node.Await(t, "the task's end", func() bool { return is(t, id, "STOPPED") })
			task(t, "kill", id).Exits(1).Says("process already finished")
			task(t, "rm", id).Says("137")
			node.Ctr(t, "container", "rm", id).Exits(0)
		},
		"events": testEventsAreInOrder,
	})
}

func testEventsAreInOrder(t *testing.T) {
	file, err := os.Create(node.Scratch(t, "events"))
	must(t, err)
	follower := exec.Command("ctr", "events")
	follower.Stdout = file
	must(t, follower.Start())
	defer func() { _, _, _ = follower.Process.Kill(), follower.Wait(), file.Close() }()
	node.Await(t, "the subscription", func() bool {
		node.Ctr(t, "namespaces", "label", "k8s.io", "seen=yes")
		return read(t, file.Name()) != ""
	})
	node.Ctr(t, "run", "--rm", shimFlag, busybox, "evented", "true").Exits(0)
	topics := regexp.MustCompile(`/tasks/(\S+) \{"container_id":"evented"`)
	node.Await(t, "create, start, exit and delete", func() bool {
		var seen []string
		for _, match := range topics.FindAllStringSubmatch(read(t, file.Name()), -1) {
			seen = append(seen, match[1])
		}
		return strings.HasPrefix(strings.Join(seen, " "), "create start exit delete")
	})
}

// A criTest plays the kubelet.
type criTest struct {
	*testing.T
	client *cri.Client
}

func (t criTest) podName() string { return t.Name()[strings.LastIndexByte(t.Name(), '/')+1:] }

// pod starts a sandbox, which goes with the test.
func (t criTest) pod(options cri.PodOptions) *cri.Pod {
	t.Helper()
	options.Name = t.podName()
	pod, err := t.client.Run(options)
	must(t.T, err)
	t.Cleanup(func() { must(t.T, pod.Remove()) })
	return pod
}

// start starts a shell script, which finds the test's directory at /marks.
func (t criTest) start(pod *cri.Pod, name, script string, adjust ...func(*runtime.ContainerConfig)) cri.Container {
	t.Helper()
	config := pod.ContainerConfig(name, busybox, "sh", "-c", script)
	config.Mounts = []*runtime.Mount{{ContainerPath: "/marks", HostPath: marksOf(t.T)}}
	for _, change := range adjust {
		change(config)
	}
	c, err := pod.Start(config)
	must(t.T, err)
	return c
}

func (t criTest) exec(c cri.Container, script string) string {
	t.Helper()
	out, err := c.Exec("sh", "-c", script)
	must(t.T, err)
	return out
}

func (t criTest) awaitExit(c cri.Container, code int32) *runtime.ContainerStatus {
	t.Helper()
	node.Await(t.T, "the container's exit", c.HasExited)
	status := c.Status()
	if status.ExitCode != code {
		t.Fatalf("want exit %d, got %v\n%s", code, status, c.Log())
	}
	return status
}

func (t criTest) awaitLines(c cri.Container, line string, count int) {
	t.Helper()
	node.Await(t.T, strconv.Itoa(count)+" of the line "+line, func() bool { return countLines(c.Log(), line) >= count })
}

// marksOf is a directory that a test shares with its containers.
func marksOf(t *testing.T) string {
	dir := node.Scratch(t, "marks/"+t.Name())
	must(t, os.MkdirAll(dir, 0o777))
	must(t, os.Chmod(dir, 0o777))
	return dir
}

func mark(t *testing.T, name string) { must(t, os.WriteFile(marksOf(t)+"/"+name, nil, 0o666)) }

// Pieces of the containers' scripts.
const (
	untilStop = `trap "exit 0" TERM; echo up; while :; do sleep 1 & wait; done`
	// untilCrash fails each time that the test leaves the mark "crash".
	untilCrash = `trap "exit 0" TERM; echo up; until rm /marks/crash 2>/dev/null; do sleep .1; done; exit 3`
	// database listens once the test has left the mark "go".
	database = `trap "exit 0" TERM; until [ -e /marks/go ]; do sleep .1; done; httpd -f -p 5432 & wait`
	afterDB  = "apps: [{name: db, readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 0.2}}, {name: web, after: [db]}]"
)

func testHolder(t criTest) {
	c := t.start(t.pod(cri.PodOptions{SharePids: true}), "app", untilStop)
	if got := t.exec(c, "cat /proc/1/comm"); got != "podinit\n" {
		t.Errorf("the sandbox's PID 1 is %q", got)
	}
	orphan := strings.TrimSpace(t.exec(c, "sleep .1 >/dev/null 2>&1 & echo $!"))
	node.Await(t.T, "the orphan to be reaped", func() bool { return t.exec(c, "ls -d /proc/"+orphan+" || :") == "" })
}

func limitMemory(config *runtime.ContainerConfig) {
	config.Linux.Resources = &runtime.LinuxContainerResources{MemoryLimitInBytes: 16 << 20, MemorySwapLimitInBytes: 16 << 20}
}

// Only the last run's cause counts.
func testOOM(t criTest) {
	const hog = "exec dd if=/dev/zero of=/dev/null bs=64M"
	pod := t.pod(cri.PodOptions{Spec: "{restartPolicy: OnFailure, apps: [{name: last, maxRestarts: 1}, {name: first, maxRestarts: 1}]}"})
	for name, want := range map[string]struct{ script, reason string }{
		"plain": {hog, "OOMKilled"},
		"last":  {hog, "OOMKilled"},
		"first": {"[ -e /ran ] && exit 137; touch /ran; " + hog, "Error"},
	} {
		c := t.start(pod, name, want.script, limitMemory)
		t.awaitExit(c, 137)
		node.Await(t.T, "the reason "+want.reason+" of "+name, func() bool { return c.Status().Reason == want.reason })
	}
}

func testBadAnnotation(t criTest) {
	_, err := t.client.Run(cri.PodOptions{Name: "bad", Spec: "apps:\n- name: app\n  maxRestart: 3\n  image: other"})
	if err == nil {
		t.Fatal("the sandbox has started")
	}
	expect(t.T, err.Error(), "podinit/spec:3:3: apps[0].maxRestart: unknown field; did you mean `maxRestarts`?",
		"podinit/spec:4:3: apps[0].image: cannot be set here")
}

func testRestartsInPlace(t criTest) {
	pod := t.pod(cri.PodOptions{Spec: "{exitPolicy: onAnyFailure, apps: [{name: app, onFailure: restart, maxRestarts: 2}]}"})
	other, c := t.start(pod, "other", untilStop), t.start(pod, "app", "echo run >>/kept; "+untilCrash)
	t.awaitLines(other, "up", 1)
	t.awaitLines(c, "up", 1)
	_, err := cri.Call(c.UpdateContainerResources, &runtime.UpdateContainerResourcesRequest{
		ContainerId: c.ID,
		Linux:       &runtime.LinuxContainerResources{MemoryLimitInBytes: 48 << 20},
	})
	must(t.T, err)
	const cgroup = "cd /sys/fs/cgroup; cd memory 2>/dev/null; stat -c %i .; cat memory.max memory.limit_in_bytes || :"
	before := t.exec(c, cgroup)
	mark(t.T, "crash")
	t.awaitLines(c, "up", 2)
	if after := t.exec(c, cgroup); after != before || !strings.HasSuffix(after, "\n50331648\n") {
		t.Errorf("the cgroup and its limit were %q, and are %q", before, after)
	}
	if kept := t.exec(c, "cat /kept"); kept != "run\nrun\n" {
		t.Errorf("the writable layer has %q", kept)
	}

	// `kubectl debug --target` names the first run's pid.
	debugger := t.start(pod, "debugger", "cat /proc/1/cmdline; echo", func(config *runtime.ContainerConfig) {
		namespaces := config.Linux.SecurityContext.NamespaceOptions
		namespaces.Pid, namespaces.TargetId = runtime.NamespaceMode_TARGET, c.ID
	})
	t.awaitExit(debugger, 0)
	expect(t.T, debugger.Log(), "/kept")

	name := t.podName()
	node.Run(t.T, "podinit", "ps").Exits(0).Says(name)
	node.Run(t.T, "podinit", "status", name).Exits(0).Says("app", "Running")
	node.Run(t.T, "podinit", "why", name).Exits(0).Says("app", "code 3")
	node.Run(t.T, "podinit", "events", name).Exits(0).Says("restarts")
	node.Run(t.T, "podinit", "metrics", name).Exits(0).Says(`app="app"} 1`)
	node.Run(t.T, "podinit", "stop", name).Says("belongs to the kubelet")

	mark(t.T, "crash")
	t.awaitLines(c, "up", 3)
	mark(t.T, "crash")
	t.awaitExit(c, 3)
	// It exits 0 when it is stopped, but follows the Pod's result.
	t.awaitExit(other, 3)
	expect(t.T, c.Log(), "podinit: app exited with code 3", "podinit: app restarts", "podinit: app gave up after 2 restarts")
	must(t.T, pod.Remove())
	node.Run(t.T, "podinit", "why", name).Says("failed (exit 3)", "3 runs")
}

func testAfterWithProbe(t criTest) {
	pod := t.pod(cri.PodOptions{Spec: afterDB})
	web := t.start(pod, "web", "nc 127.0.0.1 5432 </dev/null && echo connected")
	t.awaitLines(web, "podinit: web is waiting for db to be ready", 1)
	if _, err := web.Exec("true"); err == nil || !strings.Contains(err.Error(), "waiting for db") {
		t.Errorf("an exec in a held container: %v", err)
	}
	db := t.start(pod, "db", database)
	mark(t.T, "go")
	t.awaitExit(web, 0)
	expect(t.T, web.Log(), "connected\n")
	must(t.T, db.Stop(600))
	t.awaitExit(db, 0)
}

func testHooksAndProbesAreConfined(t criTest) {
	const describe = `grep -E "^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp:)" /proc/self/status; cat /proc/self/cgroup; hostname`
	handler := func(name string) string {
		return `{exec: {command: [sh, -c, '{ ` + describe + `; } >/marks/` + name + `']}}`
	}
	spec := "apps:\n- name: app\n  startupProbe: " + handler("probe") + "\n  lifecycle:\n"
	for _, hook := range []string{"preStart", "postStart", "postStop"} {
		spec += "    " + hook + ": " + handler(hook) + "\n"
	}
	script := "{ " + describe + "; } >/marks/app; until [ -s /marks/probe ]; do sleep .1; done; sleep .2"
	c := t.start(t.pod(cri.PodOptions{Spec: spec}), "app", script, func(config *runtime.ContainerConfig) {
		security := config.Linux.SecurityContext
		security.RunAsUser, security.NoNewPrivs = &runtime.Int64Value{Value: 1000}, true
		security.Capabilities = &runtime.Capability{DropCapabilities: []string{"ALL"}}
	})
	t.awaitExit(c, 0)
	own := read(t.T, marksOf(t.T)+"/app")
	expect(t.T, own, "Uid:\t1000", "Seccomp:\t2")
	for _, name := range []string{"preStart", "postStart", "probe", "postStop"} {
		// The run may have ended as the probe was being repeated.
		if got := read(t.T, marksOf(t.T)+"/"+name); got != own && (name != "probe" || !strings.HasPrefix(own, got)) {
			t.Errorf("%s had\n%s\nand the container\n%s", name, got, own)
		}
	}
}

func testTerminalAcrossRuns(t criTest) {
	pod := t.pod(cri.PodOptions{Spec: "apps: [{name: app, onFailure: restart, maxRestarts: 2}]"})
	c := t.start(pod, "app", "test -t 1 && echo a terminal; exit 4", func(config *runtime.ContainerConfig) {
		config.Tty, config.Stdin = true, true
	})
	t.awaitExit(c, 4)
	if log := c.Log(); strings.Count(log, "podinit: app exited") != 3 || countLines(log, "a terminal") != 3 {
		t.Errorf("want three runs in %q", log)
	}
}

// Under restartPolicy: OnFailure the kubelet brings back only the container that failed.
func testNextLife(t criTest) {
	pod := t.pod(cri.PodOptions{
		Spec: "{exitPolicy: onAnyFailure, apps: [{name: web, after: [migrate], onFailure: restart, maxRestarts: 1}]}",
	})
	t.awaitExit(t.start(pod, "migrate", "true"), 0)
	for attempt := range uint32(2) {
		web := t.start(pod, "web", "echo up; exit 3", func(config *runtime.ContainerConfig) {
			config.Metadata.Attempt, config.LogPath = attempt, "web"+strconv.Itoa(int(attempt))
		})
		t.awaitExit(web, 3)
		if countLines(web.Log(), "up") != 2 {
			t.Errorf("each life has a budget of its own:\n%s", web.Log())
		}
	}
}

// A device outside /dev is more than the fast engine does.
func testRestartUnderLibcontainer(t criTest) {
	pod := t.pod(cri.PodOptions{Spec: "apps: [{name: app, onFailure: restart, maxRestarts: 1}]"})
	c := t.start(pod, "app", untilCrash, limitMemory, func(config *runtime.ContainerConfig) {
		config.Devices = []*runtime.Device{{ContainerPath: "/zero", HostPath: "/dev/zero", Permissions: "r"}}
	})
	t.awaitLines(c, "up", 1)
	expect(t.T, read(t.T, taskLogs+c.ID+"/podinit/"+c.ID+"/podinit.json"), `"engine":"libcontainer"`)
	_, err := cri.Call(c.UpdateContainerResources, &runtime.UpdateContainerResourcesRequest{
		ContainerId: c.ID,
		Linux:       &runtime.LinuxContainerResources{MemoryLimitInBytes: 48 << 20, MemorySwapLimitInBytes: 48 << 20},
	})
	must(t.T, err)
	mark(t.T, "crash")
	t.awaitLines(c, "up", 2)
	expect(t.T, t.exec(c, "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes || :"), "50331648\n")
	mark(t.T, "crash")
	t.awaitExit(c, 3)
}

// Their paths take more than the page that the kernel allows a mount's options.
func testManyLayers(t *testing.T) {
	const count = 100
	bundle := t.TempDir()
	var layers []string
	for i := range count {
		layers = append(layers, filepath.Dir(write(t, fmt.Sprintf("snapshots/%064d/file-%[1]d", i), "")))
	}
	overlay := managed.RootMount{Type: "overlay", Source: "overlay", Options: []string{"lowerdir=" + strings.Join(layers, ":")}}
	must(t, managed.MountRoot(bundle, []managed.RootMount{overlay}))
	if files, err := os.ReadDir(bundle + "/rootfs"); len(files) != count {
		t.Errorf("the root has %d files: %v", len(files), err)
	}
	must(t, managed.UnmountRoot(bundle))
	node.Run(t, "find", bundle, "-mindepth", "1").Prints(bundle + "/rootfs\n")
}

func testContainerdRestarts(t criTest) {
	pod := t.pod(cri.PodOptions{Spec: "apps: [{name: app, onFailure: restart}, {name: held, after: [absent]}]"})
	app := t.start(pod, "app", "echo run >>/marks/runs; "+untilCrash)
	held := t.start(pod, "held", untilStop)
	brief := t.start(pod, "brief", "until [ -e /marks/go ]; do sleep .1; done; touch /marks/gone; exit 6")
	t.awaitLines(app, "up", 1)

	node.KillContainerd(t.T)
	mark(t.T, "crash")
	mark(t.T, "go")
	node.Await(t.T, "a restart and an exit without containerd", func() bool {
		_, err := os.Stat(marksOf(t.T) + "/gone")
		return err == nil && read(t.T, marksOf(t.T)+"/runs") == "run\nrun\n"
	})
	node.RestartContainerd(t.T, t.client)
	t.awaitExit(brief, 6)
	t.awaitLines(app, "up", 2)
	t.exec(app, "true")
	if held.HasExited() || app.HasExited() {
		t.Errorf("%v\n%v", held.Status(), app.Status())
	}
	must(t.T, held.Stop(600))
	t.awaitExit(held, 143)
}

func testShimIsKilled(t criTest) {
	pod := t.pod(cri.PodOptions{Spec: "apps: [{name: app}, {name: held, after: [absent]}]", SharePids: true})
	containers := []cri.Container{t.start(pod, "app", untilStop), t.start(pod, "held", untilStop), t.start(pod, "plain", untilStop)}
	shim := node.ShimOf(t.T, pod.ID)
	if shim == 0 {
		t.Fatal("the Pod has no shim")
	}
	must(t.T, syscall.Kill(shim, syscall.SIGKILL))
	for _, c := range containers {
		node.Await(t.T, "the exit", c.HasExited)
	}
	node.AwaitNoShimRemains(t.T)
}
