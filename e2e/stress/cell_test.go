package stress

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// A cell is the pid, mount and network namespaces and the capped cgroups of one
// case. So a fault cannot spread, and whatever is there afterwards was left behind.

// cellVariable is set inside a cell.
const cellVariable = "PODINIT_TEST_CELL"

func insideCell() bool { return os.Getenv(cellVariable) != "" }

// The shell stays as the cell's PID 1, to reap the pods whose launcher has gone.
const enterCell = `set -e; mount -t proc proc /proc; busybox ip link set lo up
	for cgroup in $` + cellVariable + `; do echo $$ >"$cgroup/cgroup.procs"; done
	"$@"; exit`

// inCell runs this test again in a new cell, and there calls test.
func inCell(t *testing.T, test func()) {
	t.Helper()
	if insideCell() {
		defer requireEmptyCell(t, read("/proc/self/mountinfo"))
		test()
		return
	}
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	cmd := exec.Command(
		"sh",
		"-c",
		enterCell,
		"sh",
		self,
		"-test.v",
		"-test.timeout=30m",
		"-test.run="+strings.Join(levels, "/"),
	)
	cmd.Env = append(os.Environ(), podtest.FilesVariable+"="+podtest.Files(t), "TMPDIR="+t.TempDir())
	cmd.Env = append(cmd.Env, cellVariable+"="+strings.Join(newCgroup(t, 1<<30, 4096), " "))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	out, err := cmd.CombinedOutput()
	said := strings.Join(regexp.MustCompile(`(?m)^ +\w+_test\.go:.*`).FindAllString(string(out), -1), "\n")
	switch {
	case err == nil && strings.Contains(string(out), "--- SKIP: "+t.Name()+" "):
		t.Skip(said)
	case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
		t.Fatalf("%v\n%s", err, out)
	case said != "":
		t.Log(strings.TrimSpace(said))
	}
}

// requireEmptyCell comes before the test's clean-ups, which would hide a leftover.
func requireEmptyCell(t *testing.T, mounts string) {
	if t.Failed() || t.Skipped() {
		return
	}
	await(t, "every process to end", func() bool { return len(others()) == 0 })
	if now := read("/proc/self/mountinfo"); now != mounts {
		t.Errorf("the mounts were\n%s\nand are\n%s", mounts, now)
	}
	for _, leaf := range strings.Fields(os.Getenv(cellVariable)) {
		for _, pattern := range []string{"/podinit-*", "/*/podinit-*", "/*/*/*/podinit-*"} {
			if left, _ := filepath.Glob(filepath.Dir(leaf) + pattern); len(left) > 0 {
				t.Errorf("left behind: %q", left)
			}
		}
	}
}

func onlyCgroupV2() bool { return read("/sys/fs/cgroup/cgroup.controllers") != "" }

// ownCgroup returns "" if no v1 hierarchy has the controller. "" names v2.
func ownCgroup(controller string) string {
	for line := range strings.Lines(read("/proc/self/cgroup")) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); parts[1] == controller {
			return filepath.Join("/sys/fs/cgroup", controller, parts[2])
		}
	}
	return ""
}

// newCgroup makes a cgroup with those caps, and returns a leaf of it in each hierarchy. The pids one is last.
func newCgroup(t *testing.T, memory, pids int) (leaves []string) {
	t.Helper()
	capped := func(parent string, caps map[string]int) {
		dir, err := os.MkdirTemp(parent, "stress-")
		if err != nil {
			podtest.Missing(t, "writable memory and pids cgroups")
		}
		t.Cleanup(func() { removeCgroup(t, dir) })
		for file, value := range caps {
			write(t, dir+"/"+file, strconv.Itoa(value))
		}
		must(t, os.Mkdir(dir+"/leaf", 0o755))
		leaves = append(leaves, dir+"/leaf")
	}
	if onlyCgroupV2() {
		// A cgroup with processes cannot have children with limits.
		parent := filepath.Dir(ownCgroup(""))
		if os.WriteFile(parent+"/cgroup.subtree_control", []byte("+memory +pids"), 0) != nil {
			podtest.Missing(t, "the memory and pids controllers in "+parent)
		}
		capped(parent, map[string]int{"memory.max": memory, "pids.max": pids})
	} else {
		capped(ownCgroup("memory"), map[string]int{"memory.limit_in_bytes": memory})
		capped(ownCgroup("pids"), map[string]int{"pids.max": pids})
	}
	return leaves
}

func removeCgroup(t *testing.T, dir string) {
	await(t, "the removal of "+dir, func() bool {
		return exec.Command("busybox", "find", dir, "-depth", "-type", "d", "-exec", "rmdir", "{}", "+").Run() == nil
	})
}

// others lists the cell's processes, but for its PID 1 and this one.
func others() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// running lists the processes whose command line starts with those words.
func running(words ...string) []int {
	return slices.DeleteFunc(others(), func(pid int) bool {
		return !strings.HasPrefix(procFile(pid, "cmdline"), strings.Join(words, "\x00")+"\x00")
	})
}

// podinits is running, less the children that have yet to exec.
func podinits(command string) []int {
	return slices.DeleteFunc(
		running("podinit", command),
		func(pid int) bool { return podtest.ProcessStatus(pid, "Threads") < 2 },
	)
}

func procFile(pid int, name string) string { return read("/proc/" + strconv.Itoa(pid) + "/" + name) }

func read(name string) string {
	text, _ := os.ReadFile(name)
	return string(text)
}

func write(t *testing.T, name, text string) {
	t.Helper()
	must(t, os.WriteFile(name, []byte(text), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await is Pod.Await for what may come after the launcher's end.
func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(podtest.Timeout); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			left, _ := exec.Command("busybox", "ps", "-o", "pid,ppid,stat,args").Output()
			t.Fatalf("timed out waiting for %s\n%.3000s", what, left)
		}
	}
}
