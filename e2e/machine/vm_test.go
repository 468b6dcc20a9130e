package machine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// silenceTimeout is how long a console may show nothing new. It allows for emulation on a busy machine.
const silenceTimeout = 5 * time.Minute

// A vm is a folder to build a machine in, and then that machine.
type vm struct {
	*testing.T
	dir  string
	qemu *exec.Cmd
	qmp  net.Conn
	// shutdown gets QEMU's reason for the machine's end.
	shutdown chan string
}

func newVM(t *testing.T) *vm {
	podtest.Files(t)
	podtest.Need(t, "qemu-system-x86_64", "cpio", "mke2fs", "debugfs", "e2fsck")
	t.Parallel()
	// The name of a t.TempDir is too long for a socket.
	dir, err := os.MkdirTemp("", "vm")
	v := &vm{T: t, dir: dir}
	v.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	v.run(podtest.Project(t, "scripts/rootfs.sh"), "fs")
	return v
}

func (v *vm) must(errs ...error) {
	v.Helper()
	for _, err := range errs {
		if err != nil {
			v.Fatalf("%v\n%s", err, v.read("console"))
		}
	}
}

func (v *vm) path(name string) string { return filepath.Join(v.dir, name) }

func (v *vm) read(name string) string {
	text, _ := os.ReadFile(v.path(name))
	if name == "console" {
		text = bytes.ReplaceAll(text, []byte("\r"), nil)
	}
	return string(text)
}

func (v *vm) write(name, text string) {
	v.Helper()
	v.must(os.MkdirAll(filepath.Dir(v.path(name)), 0o755), os.WriteFile(v.path(name), []byte(text), 0o755))
}

func (v *vm) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = v.dir, append(os.Environ(), "PODINIT_ROOT="+v.path("state"))
	return cmd
}

// run returns the stdout of a command that must succeed.
func (v *vm) run(argv ...string) string {
	v.Helper()
	cmd, stderr := v.command(argv...), &bytes.Buffer{}
	cmd.Stderr = stderr
	out, err := cmd.Output()
	if err != nil {
		v.Fatalf("%q: %v\n%s", argv, err, stderr)
	}
	return string(out)
}

func (v *vm) contains(text string, parts ...string) {
	v.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			v.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (v *vm) equal(got, want string) {
	v.Helper()
	if got != want {
		v.Errorf("got %q, want %q", got, want)
	}
}

func (v *vm) kernelFile(pattern string) string {
	v.Helper()
	names, _ := filepath.Glob(strings.TrimSpace(v.run(podtest.Project(v, "scripts/kernel.sh"))) + "/" + pattern)
	if len(names) != 1 {
		v.Fatalf("the kernel has %q for %s", names, pattern)
	}
	return names[0]
}

// pack runs `podinit initramfs`, with the kernel's modules.
func (v *vm) pack(args string) {
	v.Helper()
	modules := v.kernelFile("lib/modules/*")
	command := []string{podtest.Binary(v), "initramfs", "--out", "initramfs", "--kernel-modules", modules}
	v.run(append(command, strings.Fields(args)...)...)
}

// packByHand makes an initramfs of the folder root, with podinit as /init and no modules.
func (v *vm) packByHand() {
	v.Helper()
	v.run("install", "-D", podtest.Binary(v), "root/init")
	v.run("sh", "-c", "cd root && find . | cpio --quiet -o -H newc >../initramfs")
}

// disk makes an ext4 image, and returns the arguments that attach it.
func (v *vm) disk(name, device string, mke2fs ...string) string {
	v.Helper()
	v.run(append(append([]string{"mke2fs", "-q", "-t", "ext4", "-L", name}, mke2fs...), name+".img", "64M")...)
	const arguments = " -drive file=%s.img,format=raw,if=none,id=%[1]s -device %s,drive=%[1]s,serial=%[1]s "
	return fmt.Sprintf(arguments, name, device)
}

// onDisk reads a file of a disk that must have been left clean.
func (v *vm) onDisk(disk, file string) string {
	v.Helper()
	stats := v.run("debugfs", "-R", "stats -h", disk+".img")
	if strings.Contains(stats, "needs_recovery") || !strings.Contains(stats, "has_journal") {
		v.Errorf("the disk %s was not unmounted:\n%s\n%s", disk, stats, v.read("console"))
	}
	return v.run("debugfs", "-R", "cat "+file, disk+".img")
}

func (v *vm) start(cmd *exec.Cmd) {
	v.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	v.must(cmd.Start())
	v.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			_ = cmd.Wait()
		}
	})
}

// boot starts the example's script, with the initramfs if there is one. ttyS1 goes to the file serial.
func (v *vm) boot(commandLine, qemuArgs string) *vm {
	v.Helper()
	initramfs := "initramfs"
	if _, err := os.Stat(v.path(initramfs)); err != nil {
		initramfs = ""
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: v.path("qmp")})
	v.must(err)
	defer func() { _ = listener.Close() }()
	console, err := os.Create(v.path("console"))
	v.must(err)
	defer func() { _ = console.Close() }()
	v.qemu = v.command(podtest.Project(v, "examples/vm/boot.sh"), v.kernelFile("boot/vmlinuz-*"), initramfs)
	v.qemu.Args = append(v.qemu.Args, strings.Fields("-qmp unix:qmp -serial file:serial "+qemuArgs)...)
	// At this log level the kernel reports a panic, and breaks into no line for less.
	v.qemu.Env = append(v.qemu.Env, "ARCH=amd64", "ACCEL=tcg", "MEMORY=512", "TMPDIR="+v.dir,
		"APPEND=loglevel=1 podinit.wait=3m "+commandLine)
	v.qemu.Stdout, v.qemu.Stderr = console, console
	v.start(v.qemu)
	v.must(listener.SetDeadline(time.Now().Add(time.Minute)))
	v.qmp, err = listener.Accept()
	v.must(err)
	v.Cleanup(func() { _ = v.qmp.Close() })
	v.send(`{"execute": "qmp_capabilities"}`)
	v.shutdown = make(chan string, 1)
	go func() {
		var reason string
		for events := json.NewDecoder(v.qmp); ; {
			var e struct {
				Event string
				Data  struct{ Reason string }
			}
			if events.Decode(&e) != nil {
				v.shutdown <- reason
				return
			} else if e.Event == "SHUTDOWN" {
				reason = e.Data.Reason
			}
		}
	}()
	return v
}

func (v *vm) send(command string) {
	v.Helper()
	_, err := fmt.Fprintln(v.qmp, command)
	v.must(err)
}

func (v *vm) monitor(command string) {
	v.Helper()
	v.send(fmt.Sprintf(`{"execute": "human-monitor-command", "arguments": {"command-line": %q}}`, command))
}

func (v *vm) await(what string, done func() bool) {
	v.Helper()
	shown, changed := "", time.Now()
	for !done() {
		if console := v.read("console"); console != shown {
			shown, changed = console, time.Now()
		}
		if time.Since(changed) > silenceTimeout || len(v.shutdown) > 0 && !done() {
			v.Fatalf("waited in vain for %s:\n%s", what, v.read("console"))
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (v *vm) awaitConsole(texts ...string) {
	v.Helper()
	for _, text := range texts {
		v.await(text, func() bool { return strings.Contains(v.read("console"), text) })
	}
}

const poweredOff, rebooted = "guest-shutdown", "guest-reset"

// ends returns the console of a machine that must end in that way, with no panic.
func (v *vm) ends(code int, how string) (console string) {
	v.Helper()
	v.await("the machine's end", func() bool { return len(v.shutdown) > 0 })
	_ = v.qemu.Wait()
	console = v.read("console")
	v.Log(console)
	if got, reason := v.qemu.ProcessState.ExitCode(), <-v.shutdown; got != code || reason != how {
		v.Fatalf("the machine ended by %s with %d, want %s with %d", reason, got, how, code)
	}
	v.contains(console, fmt.Sprintf("podinit: exit code %d; ", code))
	if strings.Contains(console, "Kernel panic") {
		v.Error("the kernel panicked")
	}
	return console
}

func (v *vm) result(text string, code int) podtest.Status {
	v.Helper()
	var pod struct{ Status podtest.Status }
	v.must(json.Unmarshal([]byte(text), &pod))
	v.equal(fmt.Sprint(pod.Status.ExitCode, strings.Contains(text, "\r")), fmt.Sprint(code, false))
	return pod.Status
}
