package podtest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Controllers lists the controllers under the test's state root. One that has handed over may still be among them.
func (p *Pod) Controllers() []int { return p.namespaceProcesses("__controller") }

// Parents lists the parents of those controllers.
func (p *Pod) Parents() []int { return p.namespaceProcesses("__parent") }

// Controller returns the pid of the only controller, or 0 unless there is exactly one.
func (p *Pod) Controller() int {
	if all := p.Controllers(); len(all) == 1 {
		return all[0]
	}
	return 0
}

// namespaceProcesses finds those with that first argument, but for forks that have yet to execute something else.
func (p *Pod) namespaceProcesses(command string) (pids []int) {
	prefix := strings.Join([]string{"podinit", command, "--root", p.Path("state"), ""}, "\x00")
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if text, _ := os.ReadFile(name); !strings.HasPrefix(string(text), prefix) {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
		threads, _ := os.ReadDir(filepath.Dir(name) + "/task")
		session, _ := unix.Getsid(pid)
		if len(threads) > 1 || command == "__parent" && session == pid {
			pids = append(pids, pid)
		}
	}
	return pids
}

// KillController kills the controller once there is one, and waits for its end. Its parent starts another.
func (p *Pod) KillController() {
	var pid int
	p.Await("a controller", func() bool {
		pid = p.Controller()
		return pid != 0
	})
	p.Kill(pid)
}

// KillNamespaces kills every controller together with its parent, so that none comes back. The pods go on.
func (p *Pod) KillNamespaces() {
	parents := p.Parents()
	for _, pid := range parents {
		_ = syscall.Kill(pid, syscall.SIGSTOP)
	}
	for _, pid := range parents {
		p.Await("the parent to be suspended", func() bool {
			stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
			return err != nil || strings.Contains(string(stat), ") T ") || strings.Contains(string(stat), ") Z ")
		})
		children, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/task/" + strconv.Itoa(pid) + "/children")
		for child := range strings.FieldsSeq(string(children)) {
			// A controller may still be a fork of the parent, or not have its threads yet.
			if words, _ := os.ReadFile("/proc/" + child + "/cmdline"); strings.HasPrefix(string(words), "podinit\x00__") {
				pid, _ := strconv.Atoi(child)
				p.Kill(pid)
			}
		}
	}
	for _, pid := range append(p.Controllers(), parents...) {
		p.Kill(pid)
	}
}

// Kill kills a process that the test's commands have started, and waits until it has closed its files.
func (p *Pod) Kill(pid int) {
	_ = syscall.Kill(pid, syscall.SIGKILL)
	process := "/proc/" + strconv.Itoa(pid)
	p.Await("process "+strconv.Itoa(pid)+" to die", func() bool {
		threads, _ := os.ReadDir(process + "/task")
		stat, err := os.ReadFile(process + "/stat")
		return err != nil || len(threads) <= 1 && strings.Contains(string(stat), ") Z ")
	})
}
