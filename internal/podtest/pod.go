package podtest

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Timeout bounds every wait. It is long enough for an emulated machine.
const Timeout = 3 * time.Minute

// Pod is one `podinit run`.
type Pod struct {
	t testing.TB
	// Dir holds the manifest, the state root, a link "fs" to the test rootfs, and
	// "v", a directory that the anchor *app mounts at /v.
	Dir, Name string
	// Cmd may be changed before Start.
	Cmd *exec.Cmd

	stdout, stderr lockedBuffer
	ended          chan struct{}
	binary         string
}

// New prepares a pod from YAML. In a native manifest, `<<: *app` gives an app
// the test rootfs and /v, and IDLE stands for a shell loop that notices signals.
func New(t testing.TB, manifest string, flags ...string) *Pod {
	t.Helper()
	p := &Pod{
		t:      t,
		Dir:    t.TempDir(),
		Name:   fmt.Sprintf("t%08x", rand.Uint32()),
		ended:  make(chan struct{}),
		binary: Binary(t),
	}
	if strings.Contains(manifest, "*app") {
		if !strings.Contains(manifest, "\nvolumes:") {
			manifest += "\nvolumes: [{name: v, hostPath: {path: v}}]\n"
		}
		manifest = "x-app: &app {rootfs: fs, volumeMounts: [{name: v, mountPath: /v}]}\n" + manifest
	}
	p.Write("pod.yaml", strings.ReplaceAll(manifest, "IDLE", "while :; do sleep 0.05; done"))
	p.Must(os.Symlink(Rootfs(t), p.Path("fs")), os.Mkdir(p.Path("v"), 0o777), os.Chmod(p.Path("v"), 0o777))
	p.Cmd = exec.Command(p.binary, append([]string{
		"run",
		"pod.yaml",
		"--rm",
		"--name",
		p.Name,
		"--root",
		"state",
		"--events",
		"events",
		"--result",
		"result",
		"--termination-log",
		"termination-log",
	}, flags...)...)
	p.Cmd.Dir, p.Cmd.Stdout, p.Cmd.Stderr = p.Dir, &p.stdout, &p.stderr
	return p
}

// Start is New and Pod.Start.
func Start(t testing.TB, manifest string, flags ...string) *Pod {
	t.Helper()
	return New(t, manifest, flags...).Start()
}

// Run runs a pod to its end, which must be with that exit code.
func Run(t testing.TB, code int, manifest string, flags ...string) *Pod {
	t.Helper()
	return Start(t, manifest, flags...).Ends(code)
}

// Must fails the test on any error.
func (p *Pod) Must(errs ...error) {
	p.t.Helper()
	for _, err := range errs {
		if err != nil {
			p.t.Fatal(err)
		}
	}
}

// Path is a name under Dir.
func (p *Pod) Path(name string) string { return filepath.Join(p.Dir, name) }

// Write makes a file under Dir.
func (p *Pod) Write(name, text string) {
	p.t.Helper()
	p.Must(os.MkdirAll(filepath.Dir(p.Path(name)), 0o755), os.WriteFile(p.Path(name), []byte(text), 0o644))
}

// Read returns a file under Dir, or "" if there is none.
func (p *Pod) Read(name string) string {
	text, _ := os.ReadFile(p.Path(name))
	return string(text)
}

// Exists reports whether there is a file under Dir.
func (p *Pod) Exists(name string) bool {
	_, err := os.Lstat(p.Path(name))
	return err == nil
}

// OwnRootfs replaces the link "fs" with a copy that the test may change.
func (p *Pod) OwnRootfs() {
	p.t.Helper()
	p.Must(os.Remove(p.Path("fs")), exec.Command("cp", "-a", Rootfs(p.t), p.Path("fs")).Run())
}

// Wrap has podinit started by a shell script, in which "$@" is its command line.
func (p *Pod) Wrap(script string) {
	p.Cmd.Path, p.Cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, p.Cmd.Args...)
}

// Start starts podinit. It is killed when the test ends.
func (p *Pod) Start() *Pod {
	p.t.Helper()
	p.Must(p.Cmd.Start())
	go func() {
		_ = p.Cmd.Wait()
		close(p.ended)
	}()
	p.t.Cleanup(func() {
		for deadline := time.After(Timeout); ; {
			_ = p.Cmd.Process.Signal(syscall.SIGINT)
			select {
			case <-p.ended:
				return
			case <-deadline:
				_ = p.Cmd.Process.Kill()
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return p
}

// Signal signals the launcher.
func (p *Pod) Signal(signal syscall.Signal) {
	p.t.Helper()
	p.Must(p.Cmd.Process.Signal(signal))
}

// Stop sends SIGTERM, after which the pod must end with that exit code.
func (p *Pod) Stop(code int) *Pod {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Ends(code)
}

// Wait returns podinit's exit code, once its output has ended too.
func (p *Pod) Wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Timeout):
		p.Fatalf("podinit did not end")
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Ends waits for that exit code, and checks that nothing of the pod is left.
func (p *Pod) Ends(code int) *Pod {
	p.t.Helper()
	if got := p.Wait(); got != code {
		p.Fatalf("exit code %d, want %d", got, code)
	}
	if left := p.Remains(); len(left) > 0 {
		p.Fatalf("left behind: %q", left)
	}
	return p
}

// Remains lists the pod's directories, cgroups and mounts on the host. A
// process could not remain without its cgroup.
func (p *Pod) Remains() []string {
	left, _ := filepath.Glob(p.Path("state/pods/*"))
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); bytes.Contains(mounts, []byte(p.Path("state")+"/")) {
		left = append(left, "a mount")
	}
	return append(left, p.Cgroups()...)
}

// Cgroups lists the pod's cgroup in each hierarchy.
func (p *Pod) Cgroups() (dirs []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !strings.HasPrefix(entry.Name(), "podinit-") {
			return nil
		}
		if strings.HasPrefix(entry.Name(), "podinit-"+p.Name+"-") {
			dirs = append(dirs, path)
		}
		return fs.SkipDir
	})
	return dirs
}

// Init returns the host's pid of the pod's PID 1.
func (p *Pod) Init() (pid int) {
	p.t.Helper()
	p.Await("PID 1", func() bool {
		pid = p.findInit()
		return pid != 0
	})
	return pid
}

func (p *Pod) findInit() int {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	command := "podinit\x00pod\x00" + p.Name + "\x00"
	for _, name := range names {
		if text, _ := os.ReadFile(name); string(text) != command {
			continue
		}
		// A child has the same command line until it execs, but only one thread.
		if dir := filepath.Dir(name); statusField(dir, "Threads") > 1 {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			return pid
		}
	}
	return 0
}

// InitStatus returns a number from PID 1's /proc status, such as VmRSS.
func (p *Pod) InitStatus(field string) int {
	return ProcessStatus(p.Init(), field)
}

// ProcessStatus is InitStatus for any process. It is 0 for one that has gone.
func ProcessStatus(pid int, field string) int { return statusField("/proc/"+strconv.Itoa(pid), field) }

// InitDescriptors counts PID 1's open files.
func (p *Pod) InitDescriptors() int {
	entries, _ := os.ReadDir("/proc/" + strconv.Itoa(p.Init()) + "/fd")
	return len(entries)
}

func statusField(procDir, field string) (value int) {
	text, _ := os.ReadFile(procDir + "/status")
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// Await waits until happened is true.
func (p *Pod) Await(what string, happened func() bool) {
	p.t.Helper()
	for deadline := time.After(Timeout); !happened(); {
		select {
		case <-deadline:
			p.Fatalf("timed out waiting for %s", what)
		case <-p.ended:
			if !happened() {
				p.Fatalf("podinit ended before %s", what)
			}
			return
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// AwaitFile waits until files under Dir exist.
func (p *Pod) AwaitFile(names ...string) {
	p.t.Helper()
	for _, name := range names {
		p.Await(name, func() bool { return p.Exists(name) })
	}
}

// Stdout is what podinit has written there so far.
func (p *Pod) Stdout() string { return p.stdout.String() }

// Stderr is what podinit has written there so far.
func (p *Pod) Stderr() string { return p.stderr.String() }

// Fatalf fails the test, and shows the end of podinit's output.
func (p *Pod) Fatalf(format string, args ...any) {
	p.t.Helper()
	end := func(text string) string { return text[max(0, len(text)-1500):] }
	p.t.Fatalf("%s\n--- stdout\n%s--- stderr\n%s", fmt.Sprintf(format, args...), end(p.Stdout()), end(p.Stderr()))
}

// Contains checks that text has each of the parts.
func (p *Pod) Contains(text string, parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.Fatalf("no %q in %q", part, text[max(0, len(text)-2000):])
		}
	}
}

// Equal checks that two texts are the same.
func (p *Pod) Equal(got, want string) {
	p.t.Helper()
	if got == want {
		return
	}
	gotLines, wantLines := strings.SplitAfter(got, "\n"), strings.SplitAfter(want, "\n")
	line := 0
	for line < min(len(gotLines), len(wantLines))-1 && gotLines[line] == wantLines[line] {
		line++
	}
	from := func(lines []string) string { return strings.Join(lines[line:min(line+8, len(lines))], "") }
	p.Fatalf("from line %d, got\n%q\nwant\n%q", line+1, from(gotLines), from(wantLines))
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
