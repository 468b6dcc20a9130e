package node

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"podinit/internal/podtest"
	"podinit/internal/podtest/cri"
)

// ShimGuide is the page whose configuration the tests of the shim use.
const ShimGuide = "docs/guides/containerd.md"

// Snippet returns the code block of ShimGuide that starts with "# " and title.
func Snippet(t *testing.T, title string) string {
	t.Helper()
	text, err := os.ReadFile(podtest.Project(t, ShimGuide))
	must(t, err)
	_, rest, found := strings.Cut(string(text), "\n# "+title+"\n")
	if !found {
		t.Fatalf("%s has no block %q", ShimGuide, title)
	}
	block, _, _ := strings.Cut(rest, "```")
	return strings.ReplaceAll(block, "busybox:1.37", "localhost/busybox:1")
}

// ShimConfig makes podinit's shim containerd's default runtime.
func ShimConfig(t *testing.T) string {
	return Snippet(t, "/etc/containerd/config.toml") + Snippet(t, "/etc/containerd/config.toml, to use it for every Pod")
}

// InstallShim puts podinit and its shim on the sandbox's PATH, where containerd looks.
func InstallShim(t *testing.T) {
	t.Helper()
	// Only the sandbox's own process may be changed.
	Scratch(t, "")
	must(t, os.Setenv("PATH", podtest.Files(t)+":"+os.Getenv("PATH")))
}

// StartContainerdWithShim is StartContainerd with ShimConfig, and returns a client of its CRI.
func StartContainerdWithShim(t *testing.T, images ...Image) *cri.Client {
	t.Helper()
	InstallShim(t)
	StartContainerd(t, ShimConfig(t), images...)
	client, err := cri.Dial(ContainerdSocket, Scratch(t, "logs"))
	must(t, err)
	Await(t, "CRI's images", func() bool { return hasCRI(client) })
	return client
}

func hasCRI(client *cri.Client) bool {
	_, err := cri.Call(client.ListPodSandbox, &runtime.ListPodSandboxRequest{})
	return err == nil
}

// Get returns the API server's answer at a route.
func Get(t *testing.T, route string) string {
	t.Helper()
	return callAPI(t, route).Exits(0).Stdout
}

// KillContainerd kills the sandbox's containerd, and waits for its end.
func KillContainerd(t *testing.T) {
	t.Helper()
	for _, pid := range Processes(t, "containerd") {
		must(t, unix.Kill(pid, unix.SIGKILL))
	}
	Await(t, "containerd's end", func() bool { return len(Processes(t, "containerd")) == 0 })
}

// RestartContainerd follows KillContainerd, and returns once containerd has found its Pods again.
func RestartContainerd(t *testing.T, client *cri.Client) {
	t.Helper()
	startDaemon(t, func() bool { return hasCRI(client) }, "containerd", ShimConfig(t))
}

// Processes lists the sandbox's processes that have that name.
func Processes(t *testing.T, name string) (pids []int) {
	t.Helper()
	// Outside the sandbox they would be strangers'.
	Scratch(t, "")
	files, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, file := range files {
		if text, _ := os.ReadFile(file); string(text) == name+"\n" {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// ShimOf returns the pid of a sandbox's server, or 0 if it has none.
func ShimOf(t *testing.T, sandboxID string) int {
	for _, pid := range Processes(t, "podinit-shim") {
		if text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline"); strings.Contains(string(text), sandboxID) {
			return pid
		}
	}
	return 0
}

// ShimRemains lists the processes, mounts, cgroups, bundles and sockets of the shim's Pods.
func ShimRemains(t *testing.T) (left []string) {
	t.Helper()
	for _, name := range []string{"podinit-shim", "podinit", "sh", "sleep"} {
		for _, pid := range Processes(t, name) {
			left = append(left, "process "+name+" "+strconv.Itoa(pid))
		}
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	must(t, err)
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, "io.containerd.runtime.v2.task") {
			left = append(left, "mount "+strings.Fields(line)[1])
		}
	}
	for _, pattern := range []string{
		"/run/containerd/s/*",
		"/run/containerd/io.containerd.runtime.v2.task/k8s.io/*",
		"/sys/fs/cgroup/k8s.io/*/cgroup.procs",
		"/sys/fs/cgroup/*/k8s.io/*/cgroup.procs",
	} {
		found, _ := filepath.Glob(pattern)
		left = append(left, found...)
	}
	return left
}

// AwaitNoShimRemains fails unless all of those go.
func AwaitNoShimRemains(t *testing.T) {
	t.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			t.Logf("left: %q", left)
		}
	}()
	Await(t, "the last remains to go", func() bool {
		left = ShimRemains(t)
		return len(left) == 0
	})
}
