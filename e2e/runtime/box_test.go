package runtime

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

// TestMain moves all tests into one sandbox, which ends whatever they leave.
func TestMain(m *testing.M) {
	if _, err := exec.LookPath("catatonit"); err == nil && os.Geteuid() == 0 && os.Getenv("IN_SANDBOX") == "" {
		const sandbox = "../../scripts/sandbox.sh"
		log.Fatal(unix.Exec(sandbox, append([]string{sandbox}, os.Args...), os.Environ()))
	}
	os.Exit(m.Run())
}

// A box is one bundle, and the container that is made of it.
type box struct {
	*testing.T
	*specs.Spec
	// program is the runtime with its global flags.
	program []string
	id, dir string
}

const fast, libcontainer, runc = "fast", "libcontainer", "runc"

func bothEngines(t *testing.T, test func(b *box, engine string)) {
	t.Parallel()
	for _, engine := range []string{fast, libcontainer} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(newBox(t, engine), engine)
		})
	}
}

var boxes atomic.Int64

// newBox has a bundle like podman's, with the directory "v" at /v.
func newBox(t *testing.T, engine string) *box {
	t.Helper()
	files := podtest.Files(t)
	if os.Getenv("IN_SANDBOX") == "" {
		podtest.Missing(t, "catatonit, for the sandbox")
	}
	dir, err := os.MkdirTemp("", "box")
	b := &box{T: t, id: "box" + strconv.FormatInt(boxes.Add(1), 10), dir: dir}
	b.must(err, os.Chmod(dir, 0o755))
	b.program = []string{filepath.Join(files, "podinit-oci"), "--engine", engine, "--root", b.path("state")}
	if engine == runc {
		podtest.Need(t, "runc")
		b.program = []string{"runc", "--root", b.path("state")}
	}
	for _, name := range []string{"rootfs", "upper", "work", "v"} {
		b.must(os.Mkdir(b.path(name), 0o755))
	}
	b.must(os.Chmod(b.path("v"), 0o777), unix.Mount("overlay", b.path("rootfs"), "overlay", 0,
		"lowerdir="+podtest.Rootfs(t)+",upperdir="+b.path("upper")+",workdir="+b.path("work")),
		unix.Mount("", b.path("rootfs"), "", unix.MS_PRIVATE, ""))
	t.Cleanup(func() {
		b.call("delete", "--force", b.id)
		_ = unix.Unmount(b.path("rootfs"), unix.MNT_DETACH)
	})
	granted := strings.Fields("CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_KILL CAP_MKNOD CAP_SETGID CAP_SETUID")
	b.Spec = &specs.Spec{
		Version: "1.0.2-dev", Hostname: "box", Root: &specs.Root{Path: "rootfs"},
		Process: &specs.Process{
			Args: []string{"sleep", "999"}, Cwd: "/", Env: []string{"PATH=/bin"},
			Capabilities: &specs.LinuxCapabilities{Bounding: granted, Effective: granted, Permitted: granted},
		},
		Mounts: []specs.Mount{
			mount("/proc", "proc", "proc", "nosuid,noexec,nodev"),
			mount("/dev", "tmpfs", "tmpfs", "nosuid,noexec,strictatime,mode=755,size=65536k"),
			mount("/sys", "sysfs", "sysfs", "nosuid,noexec,nodev,ro"),
			mount("/dev/pts", "devpts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
			mount("/dev/mqueue", "mqueue", "mqueue", "nosuid,noexec,nodev"),
			mount("/sys/fs/cgroup", "cgroup", "cgroup", "rprivate,nosuid,noexec,nodev,relatime,ro"),
			mount("/v", "bind", "v", "rbind"),
		},
		Linux: &specs.Linux{
			CgroupsPath: "/boxes/" + b.id,
			Resources:   &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}}},
			Namespaces: []specs.LinuxNamespace{
				{Type: "pid"}, {Type: "network"}, {Type: "ipc"}, {Type: "uts"}, {Type: "mount"}, {Type: "cgroup"},
			},
			MaskedPaths:   []string{"/proc/keys", "/proc/timer_list", "/sys/firmware", "/sys/dev/block", "/missing"},
			ReadonlyPaths: []string{"/proc/sys", "/proc/missing"},
		},
	}
	b.Linux.Seccomp, err = seccomp.GetDefaultProfile(b.Spec)
	b.must(err)
	return b
}

func mount(target, kind, source, options string) specs.Mount {
	return specs.Mount{
		Destination: target, Type: kind, Source: source,
		Options: strings.FieldsFunc(options, func(r rune) bool { return r == ',' }),
	}
}

func (b *box) must(errs ...error) {
	b.Helper()
	for _, err := range errs {
		if err != nil {
			b.Fatal(err)
		}
	}
}

func (b *box) path(name string) string { return filepath.Join(b.dir, name) }

func (b *box) read(name string) string {
	text, _ := os.ReadFile(b.path(name))
	return string(text)
}

func (b *box) write(name, text string) string {
	b.must(os.MkdirAll(filepath.Dir(b.path(name)), 0o755), os.WriteFile(b.path(name), []byte(text), 0o755))
	return b.path(name)
}

func writeJSON[T any](b *box, name string, value T) string {
	text, err := json.Marshal(value)
	b.must(err)
	return b.write(name, string(text))
}

func (b *box) save() { writeJSON(b, "config.json", b.Spec) }

func (b *box) shell(script string) { b.Process.Args = []string{"sh", "-c", script} }

func (b *box) without(kind specs.LinuxNamespaceType) {
	b.Linux.Namespaces = slices.DeleteFunc(b.Linux.Namespaces,
		func(n specs.LinuxNamespace) bool { return n.Type == kind })
}

// command has an empty environment, as some of podman's calls have.
func (b *box) command(args ...string) *exec.Cmd {
	cmd := exec.Command(b.program[0], slices.Concat(b.program[1:], args)...)
	cmd.Dir, cmd.Env = b.dir, []string{}
	return cmd
}

// finish collects the output in a file, which a container can hold without holding the test up.
func (b *box) finish(cmd *exec.Cmd) (code int, output string) {
	b.Helper()
	file, err := os.CreateTemp(b.dir, "output")
	b.must(err)
	cmd.Stdout, cmd.Stderr = file, file
	b.must(cmd.Start(), file.Close())
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode(), b.read(filepath.Base(file.Name()))
}

func (b *box) call(args ...string) (code int, output string) { return b.finish(b.command(args...)) }

func (b *box) expect(want int, cmd *exec.Cmd) string {
	b.Helper()
	code, output := b.finish(cmd)
	if code != want {
		b.Fatalf("%s: exit %d, want %d\n%s", cmd, code, want, output)
	}
	return output
}

func (b *box) do(args ...string) string {
	b.Helper()
	return b.expect(0, b.command(args...))
}

func (b *box) refuses(words string, args ...string) {
	b.Helper()
	if code, output := b.call(args...); code == 0 || !strings.Contains(output, words) {
		b.Errorf("%q: exit %d, want a failure with %q\n%s", args, code, words, output)
	}
}

func (b *box) create(flags ...string) (pid int) {
	b.Helper()
	b.save()
	b.do(slices.Concat([]string{"create", "--pid-file", "pid"}, flags, []string{b.id})...)
	pid, err := strconv.Atoi(b.read("pid"))
	b.must(err)
	return pid
}

func (b *box) start() (pid int) {
	b.Helper()
	pid = b.create()
	b.do("start", b.id)
	return pid
}

// run gives the output of a script that must succeed.
func (b *box) run(script string) string {
	b.Helper()
	b.shell("exec 2>&1; " + script)
	b.save()
	return b.do("run", b.id)
}

func (b *box) inside(script string) string {
	b.Helper()
	return b.do("exec", b.id, "sh", "-c", "exec 2>&1; "+script)
}

func decode[T any](b *box, text string) (value T) {
	b.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		b.Fatalf("%v\n%s", err, text)
	}
	return value
}

func (b *box) state() specs.State { return decode[specs.State](b, b.do("state", b.id)) }

func (b *box) is(status specs.ContainerState) {
	b.Helper()
	b.equal(string(b.state().Status), string(status))
}

func (b *box) await(what string, happened func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (b *box) awaitFile(name string) {
	b.Helper()
	b.await(name, func() bool { return b.read(name) != "" })
}

func (b *box) awaitEnd() {
	b.Helper()
	b.await("the end", func() bool { return b.state().Status == specs.StateStopped })
}

func (b *box) equal(got, want string) {
	b.Helper()
	if got != want {
		b.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func (b *box) contains(text string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("%q is not in\n%s", part, text)
		}
	}
}

func (b *box) cgroups() []string {
	v1, _ := filepath.Glob("/sys/fs/cgroup/*/boxes/" + b.id)
	v2, _ := filepath.Glob("/sys/fs/cgroup/boxes/" + b.id)
	return append(v1, v2...)
}

// leftNothing also shows that no process is left, since a cgroup with one cannot be removed.
func (b *box) leftNothing() {
	b.Helper()
	left, _ := filepath.Glob(b.path("state/*"))
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	b.must(err)
	left = append(left, b.cgroups()...)
	if len(left) > 0 || strings.Contains(string(mounts), b.path("rootfs")+"/") {
		b.Errorf("left behind: %q, or a mount", left)
	}
}

func isAlive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func onlyCgroupV2() bool { return unix.Access("/sys/fs/cgroup/cgroup.controllers", unix.F_OK) == nil }
