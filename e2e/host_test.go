package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

// bothEngines runs a test once for each engine, given as a flag. An ordinary user has only one.
func bothEngines(t *testing.T, test func(t *testing.T, engine string)) {
	t.Parallel()
	for _, engine := range []string{"fast", "libcontainer"} {
		if engine == "libcontainer" && podtest.User() != "" {
			continue
		}
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, "--engine="+engine)
		})
	}
}

func onlyCgroupV2() bool {
	_, err := os.Stat("/sys/fs/cgroup/cgroup.controllers")
	return err == nil
}

// processes lists the host's pids of an app, oldest first.
func processes(p *podtest.Pod, app string) (pids []int) {
	for _, dir := range p.Cgroups() {
		text, err := os.ReadFile(filepath.Join(dir, "app-"+app, "cgroup.procs"))
		if err != nil {
			text, _ = os.ReadFile(filepath.Join(dir, "apps", "app-"+app, "cgroup.procs"))
		}
		for word := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

func procFile(pid int, name string) string {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(text)
}

// running counts an app's processes with that command line.
func running(p *podtest.Pod, app string, argv ...string) int {
	return len(slices.DeleteFunc(processes(p, app), func(pid int) bool {
		return procFile(pid, "cmdline") != strings.Join(argv, "\x00")+"\x00"
	}))
}

// children lists PID 1's children.
func children(p *podtest.Pod) (pids []int) {
	parent := "\nPPid:\t" + strconv.Itoa(p.Init()) + "\n"
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if pid, _ := strconv.Atoi(filepath.Base(dir)); strings.Contains(procFile(pid, "status"), parent) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func awaitNoZombies(p *podtest.Pod) {
	p.Await("no zombies", func() bool {
		return !slices.ContainsFunc(
			children(p),
			func(pid int) bool { return strings.Contains(procFile(pid, "status"), "\nState:\tZ") },
		)
	})
}

// crash kills the process that podinit started for an app.
func crash(p *podtest.Pod, app string) {
	own := children(p)
	pids := slices.DeleteFunc(processes(p, app), func(pid int) bool { return !slices.Contains(own, pid) })
	if len(pids) == 0 {
		p.Fatalf("%s has no process", app)
	}
	p.Must(syscall.Kill(pids[0], syscall.SIGKILL))
}

// inPodNetwork prepares a program of the host to run in the pod's network.
func inPodNetwork(p *podtest.Pod, argv ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=/proc/" + strconv.Itoa(p.Init()) + "/ns/net"}, argv...)...)
}

func output(p *podtest.Pod, cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// linesOf picks one app's lines out of prefixed output.
func linesOf(text, app string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if name, rest, _ := strings.Cut(line, " | "); strings.TrimSpace(name) == app {
			out.WriteString(rest)
		}
	}
	return out.String()
}

func newTerminal(p *podtest.Pod) (master, terminal *os.File) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	p.Must(err, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	p.Must(err)
	terminal, err = os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	p.Must(err)
	return master, terminal
}
