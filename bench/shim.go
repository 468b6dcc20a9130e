package main

import (
	"archive/tar"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"podinit/internal/podtest/cri"
)

// containerd's runtime handlers. The stock one is the default, and so the kubelet's.
const (
	ourShim, stockShim = "podinit", "stock"
	stockName          = "stock shim, crun"
	criSocket          = "/run/containerd/containerd.sock"
)

// A criNode is a containerd that has both shims.
type criNode struct {
	*lab
	client     *cri.Client
	containerd *exec.Cmd
	pods       int
}

// shimContests drive Pods through CRI, on the host's network, with the RuntimeDefault seccomp profile.
func shimContests(l *lab) []contest {
	node := sync.OnceValue(l.startContainerd)
	both := func(target float64, once func(*criNode, string) time.Duration) []entrant {
		return []entrant{
			{"podinit", func() time.Duration { return once(node(), ourShim) }, 0},
			{stockName, func() time.Duration { return once(node(), stockShim) }, target},
		}
	}
	return []contest{
		{"CRI Pod of 2, the runtime's CPU", both(2, (*criNode).cpuOfPod), 2},
		{"CRI Pod of 2, start", both(0, (*criNode).startOfPod), 2},
		{"CRI exec probe", both(3, (*criNode).execProbe), 4},
		{"CRI restart", []entrant{
			{"podinit", func() time.Duration { node().remarkOnMemory(); return node().restartInPlace() }, 0},
			{"kubelet, " + stockName, func() time.Duration { return node().restartByKubelet() }, 100},
		}, ownSamples},
	}
}

// daemon starts one of scripts/kubelet/daemon.sh, where the peers run.
func (l *lab) daemon(name string, args ...string) *exec.Cmd {
	const script = `exec scripts/kubelet/daemon.sh "$@" >"$W/$1.log" 2>&1`
	cmd := exec.Command("sh", append([]string{"-c", script, "sh", name}, args...)...)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(l.podinit)+":"+os.Getenv("NODE_TOOLS")+":"+os.Getenv("PATH"))
	return l.startPeer(cmd)
}

func (l *lab) startContainerd() *criNode {
	n := &criNode{lab: l, containerd: l.daemon("containerd", `
[plugins."io.containerd.grpc.v1.cri".containerd]
default_runtime_name = "`+stockShim+`"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.`+stockShim+`]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "`+peer("crun")+`"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.`+ourShim+`]
runtime_type = "io.containerd.podinit.v2"
pod_annotations = ["podinit/spec"]`)}
	var err error
	n.client, err = cri.Dial(criSocket, l.path("cri-logs"))
	must(err)
	until("containerd", func() bool {
		_, err := cri.Call(n.client.Version, &runtime.VersionRequest{})
		return err == nil
	})
	for _, image := range []string{stampImage, "localhost/pause:1"} {
		archive := l.writeArchive(image, func(layer *tar.Writer) { must(layer.AddFS(os.DirFS(l.path("rootfs")))) })
		run(exec.Command("ctr", "-n", "k8s.io", "images", "import", archive))
	}
	return n
}

func until(what string, happened func() bool) {
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			log.Fatalf("timed out waiting for %s", what)
		}
	}
}

// pod starts a Pod with a container for each name. Under podinit's shim they are supervised.
func (n *criNode) pod(handler string, names []string, command ...string) (pod *cri.Pod, last cri.Container) {
	n.pods++
	pod, err := n.client.Run(cri.PodOptions{
		Name:        fmt.Sprint("pod-", n.pods),
		Handler:     handler,
		Spec:        "groups: [{name: all, maxRestarts: 1000, members: [" + strings.Join(names, ", ") + "]}]",
		HostNetwork: true,
	})
	must(err)
	for _, name := range names {
		config := pod.ContainerConfig(name, stampImage, command...)
		config.Mounts = []*runtime.Mount{{ContainerPath: "/out", HostPath: n.path("out")}}
		last, err = pod.Start(config)
		must(err)
	}
	return pod, last
}

func (n *criNode) podOfTwo(handler string) *cri.Pod {
	pod, _ := n.pod(handler, []string{"a", "b"}, "/stamp", "hold")
	return pod
}

// remove returns once no shim is left.
func (n *criNode) remove(pods ...*cri.Pod) {
	for _, pod := range pods {
		must(pod.Remove())
	}
	until("the shims' end", func() bool { return len(shimProcesses()) == 0 })
	n.forget()
}

// shimProcesses returns the /proc directories of the shims' servers.
func shimProcesses() (dirs []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, file := range files {
		if name, _ := os.ReadFile(file); string(name) == "podinit-shim\n" || string(name) == "containerd-shim\n" {
			dirs = append(dirs, filepath.Dir(file))
		}
	}
	return dirs
}

func (n *criNode) startOfPod(handler string) time.Duration {
	began := now()
	defer n.remove(n.podOfTwo(handler))
	return n.await("start", 2) - began
}

// cpuOfPod is the CPU time of a Pod's whole life, less containerd's own and this program's.
func (n *criNode) cpuOfPod(handler string) time.Duration {
	others := func() time.Duration {
		return sandboxCPU() - processCPU(n.containerd.Process.Pid) - processCPU(os.Getpid())
	}
	before := others()
	pod := n.podOfTwo(handler)
	n.await("start", 2)
	n.remove(pod)
	time.Sleep(quietGap)
	return others() - before
}

// sandboxCPU is the time of all that has run in the sandbox, whose cgroup is the root here.
func sandboxCPU() time.Duration {
	for _, name := range []string{"cpuacct", "cpu,cpuacct"} {
		if text, err := os.ReadFile("/sys/fs/cgroup/" + name + "/cpuacct.usage"); err == nil {
			nanoseconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			must(err)
			return time.Duration(nanoseconds)
		}
	}
	return time.Duration(numberAfter("usage_usec", "/sys/fs/cgroup/cpu.stat")) * time.Microsecond
}

// processCPU leaves out a process's children.
func processCPU(pid int) time.Duration {
	// This is how the kernel numbers the clock of a process's scheduled time.
	const scheduled = 2
	var t unix.Timespec
	must(unix.ClockGettime(int32(^pid<<3|scheduled), &t))
	return time.Duration(t.Nano())
}

// numberAfter reads the number that follows a line's first word.
func numberAfter(word, file string) (number int64) {
	text, err := os.ReadFile(file)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+word)
	_, scanErr := fmt.Sscan(rest, &number)
	must(err, scanErr)
	return number
}

// execProbe is the median of a few calls of ExecSync, which is the kubelet's exec probe.
func (n *criNode) execProbe(handler string) time.Duration {
	pod, c := n.pod(handler, []string{"a"}, "/stamp", "hold")
	defer n.remove(pod)
	var samples []time.Duration
	for range 9 {
		time.Sleep(quietGap / 4)
		began := now()
		_, err := c.Exec("/stamp", "once")
		samples = append(samples, now()-began)
		must(err)
	}
	return median(samples)
}

// gap is the time from the next death to the start that follows.
func (n *criNode) gap() time.Duration {
	death := n.await("death", 1)
	return n.await("start", 1) - death
}

func (n *criNode) restartInPlace() time.Duration {
	pod, _ := n.pod(ourShim, []string{"a"}, "/stamp", "crash", "200")
	defer n.remove(pod)
	var samples []time.Duration
	for range 21 {
		samples = append(samples, n.gap())
	}
	return median(samples)
}

// restartByKubelet times only each Pod's first restart, which has no back-off. The kubelet looks
// for exits once a second, so the crashes are spread over that second. It is the last use of containerd.
func (n *criNode) restartByKubelet() time.Duration {
	const pods = 5
	kubelet := n.daemon("kubelet")
	var samples []time.Duration
	for i := range pods {
		manifest := n.write("draft", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "crash-%d"},
			"spec": {"hostNetwork": true, "volumes": [{"name": "out", "hostPath": {"path": %q}}],
			"containers": [{"name": "a", "image": %q, "command": ["/stamp", "crash", "%d"],
				"volumeMounts": [{"name": "out", "mountPath": "/out"}]}]}}`, i, n.path("out"), stampImage, 3000+i*1000/pods))
		must(os.MkdirAll(n.path("pods"), 0o755), os.Rename(manifest, n.path("pods/crash.json")))
		samples = append(samples, n.gap())
		must(os.Remove(n.path("pods/crash.json")))
		n.remove()
	}
	for _, daemon := range []*exec.Cmd{kubelet, n.containerd} {
		must(daemon.Process.Kill())
		_ = daemon.Wait()
	}
	return median(samples)
}

// remarkOnMemory compares what ten idle Pods cost under each shim: the server, and the sandbox's PID 1.
func (n *criNode) remarkOnMemory() {
	const count, settling = 10, 5 * time.Second
	measure := func(handler string) (pss, anonymous float64) {
		var pods []*cri.Pod
		for range count {
			pods = append(pods, n.podOfTwo(handler))
		}
		defer n.remove(pods...)
		time.Sleep(settling)
		dirs := shimProcesses()
		for _, pod := range pods {
			status, err := cri.Call(n.client.PodSandboxStatus, &runtime.PodSandboxStatusRequest{PodSandboxId: pod.ID, Verbose: true})
			must(err)
			var pid int
			_, rest, _ := strings.Cut(status.Info["info"], `"pid":`)
			_, err = fmt.Sscanf(rest, "%d", &pid)
			must(err)
			dirs = append(dirs, fmt.Sprint("/proc/", pid))
		}
		for _, dir := range dirs {
			pss += megabytes(numberAfter("Pss:", dir+"/smaps_rollup")) / count
			anonymous += megabytes(numberAfter("Anonymous:", dir+"/smaps_rollup")) / count
		}
		return pss, anonymous
	}
	ours, ourAnonymous := measure(ourShim)
	theirs, theirAnonymous := measure(stockShim)
	n.remarkf("CRI, for each of %d Pods: PSS %.1f MB (%.1f anonymous), and %.1f MB (%.1f) under the stock shim; "+
		"target no more, %s", count, ours, ourAnonymous, theirs, theirAnonymous, verdict(ours <= theirs))
}
