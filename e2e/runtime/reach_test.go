package runtime

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

// These tests have an image or a container reach for what is not its own.

func TestNoProcessGetsAStrayDescriptor(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		stray, err := os.Open(b.dir)
		b.must(err)
		b.shell("ls /proc/self/fd >/v/list; mv /v/list /v/first; exec sleep 999")
		b.Hooks = &specs.Hooks{StartContainer: hook("ls /proc/self/fd >/v/hook")}
		b.save()
		for _, args := range [][]string{
			{"run", "--detach", b.id}, {"exec", b.id, "sh", "-c", "ls /proc/self/fd >/v/exec"},
		} {
			cmd := b.command(args...)
			cmd.ExtraFiles = []*os.File{nil, nil, nil, nil, stray}
			b.expect(0, cmd)
		}
		b.awaitFile("v/first")
		for _, name := range []string{"first", "hook", "exec"} {
			// The fourth is the one that ls reads.
			b.equal(name+" "+b.read("v/"+name), name+" 0\n1\n2\n3\n")
		}
	})
}

func TestAccountFilesCannotLeadIntoTheKernel(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		const canary = "/proc/sys/kernel/domainname"
		b.Domainname = "root:x:0:0::/leaked:"
		b.Linux.MaskedPaths = append(b.Linux.MaskedPaths, canary)
		b.must(os.Remove(b.path("rootfs/etc/passwd")), os.Symlink(canary, b.path("rootfs/etc/passwd")))
		b.equal(b.run("echo $HOME"), "/\n")
		if engine == fast {
			b.must(os.Remove(b.path("rootfs/etc/passwd")), unix.Mkfifo(b.path("rootfs/etc/passwd"), 0o644))
			b.equal(b.run("echo $HOME"), "/\n")
		}
	})
}

// The node is the test's own, and stands for the host's /dev/null.
func TestAContainerCannotChangeTheCallersNullDevice(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.must(unix.Mknod(b.path("null"), unix.S_IFCHR, int(unix.Mkdev(1, 3))), os.Chmod(b.path("null"), 0o666))
		null, err := os.OpenFile(b.path("null"), os.O_RDWR, 0)
		b.must(err)
		// The runtime finds the same node at /dev/null, so that the machine's is never at stake.
		b.program = append([]string{
			"unshare", "--mount", "sh", "-c", `mount --bind "$0" /dev/null && exec "$@"`, b.path("null"),
		}, b.program...)
		const spoil = "chmod 600 /proc/self/fd/0; cat; echo $? >/v/%s"
		b.shell(fmt.Sprintf("rm /dev/null; "+spoil+"; exec sleep 999", "first"))
		b.save()
		for _, step := range []struct {
			done string
			args []string
		}{
			{"first", []string{"run", "--detach", b.id}}, {
				"exec", []string{"exec", "--detach", b.id, "sh", "-c", fmt.Sprintf(spoil, "exec")},
			},
		} {
			cmd := b.command(step.args...)
			cmd.Stdin = null
			b.expect(0, cmd)
			b.awaitFile("v/" + step.done)
			b.equal(b.read("v/"+step.done)+b.expect(0, exec.Command("stat", "-c", "%a", b.path("null"))), "0\n666\n")
		}
	})
}

func TestExecIgnoresAChrootOfTheFirstProcess(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		granted := []string{"CAP_SYS_CHROOT"}
		b.Process.Capabilities, b.Linux.Seccomp = &specs.LinuxCapabilities{
			Bounding: granted, Effective: granted, Permitted: granted,
		}, nil
		b.write("rootfs/etc/passwd", "root:x:0:0::/home/real:\n")
		b.shell("cp /bin/busybox /v/sh; exec chroot /v /sh -c 'echo >/up; kill -STOP $$; while :; do sleep 1; done'")
		b.start()
		b.awaitFile("v/up")
		b.contains(b.do("exec", "--tty", b.id, "sh", "-c", "echo $HOME $(tty)"), "/home/real /dev/pts/0")
	})
}

func TestATerminalIsNotTakenFromAReplacedPath(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		granted := []string{"CAP_SYS_ADMIN"}
		b.Process.Capabilities, b.Linux.Seccomp = &specs.LinuxCapabilities{
			Bounding: granted, Effective: granted, Permitted: granted,
		}, nil
		b.write("v/pts/ptmx", "canary")
		b.start()
		b.inside("mount --bind /v/pts /dev/pts")
		code, output := b.call("exec", "--tty", b.id, "true")
		b.contains(fmt.Sprint(code, " ", output), "255 ", "ptmx")
		b.equal(b.read("v/pts/ptmx"), "canary")
	})
}

func TestAnImagesDevAndSysAreNotTrusted(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.write("canary", "untouched")
		b.must(os.Symlink(b.path("canary"), b.path("rootfs/dev/null")), os.Symlink("/tmp", b.path("rootfs/dev/pts")))
		b.equal(b.run("stat -Lc %t,%T /dev/null /proc/timer_list; stat -fc %T /dev/pts"), "1,3\n1,3\ndevpts\n")
		b.equal(b.read("canary"), "untouched")

		for _, name := range []string{"dev", "proc", "sys"} {
			dir := b.path("rootfs/" + name)
			b.must(os.RemoveAll(dir), os.Symlink("/v", dir))
			b.refuses("mount /"+name+": it is a symbolic link", "run", b.id)
			b.must(os.Remove(dir))
		}
		b.equal(b.expect(0, exec.Command("ls", "-A", b.path("v"))), "")
		b.leftNothing()
	})
}

func TestASiblingCannotRedirectAMount(t *testing.T) {
	bothEngines(t, func(b *box, engine string) {
		b.must(os.Mkdir(b.path("canary"), 0o755), os.Mkdir(b.path("v/dir"), 0o755),
			os.Symlink(b.path("canary"), b.path("v/link")))
		sibling := newBox(b.T, engine)
		sibling.Mounts[len(sibling.Mounts)-1].Source = b.path("v")
		sibling.Linux.Resources.CPU = &specs.LinuxCPU{Quota: new(int64(3000)), Period: new(uint64(10000))}
		sibling.Process.Args = []string{"payload", "swap", "/v/dir", "/v/link"}
		sibling.start()
		b.Process.Args = []string{"true"}
		for i := range raceStarts(engine) {
			b.Mounts = append(b.Mounts[:len(sibling.Mounts)],
				mount("/v/dir/point"+strconv.Itoa(i), "tmpfs", "tmpfs", ""))
			b.save()
			b.call("run", b.id)
		}
		sibling.is(specs.StateRunning)
		b.must(unix.Rmdir(b.path("canary")))
	})
}

func TestFileCapabilitiesGrantNothingExtra(t *testing.T) {
	podtest.Need(t, "setcap")
	bothEngines(t, func(b *box, _ string) {
		b.expect(0, exec.Command("sh", "-ec",
			`cd "$0"; for f in i p; do mkdir $f; cp bin/busybox $f/grep; setcap cap_kill=$f $f/grep; done`,
			b.path("rootfs")))
		b.Process.User.UID = 1000
		b.Process.Capabilities = &specs.LinuxCapabilities{Bounding: []string{"CAP_KILL"}}
		b.start()
		permitted := func(args ...string) string {
			return b.do(append(append([]string{"exec"}, args...), "CapPrm", "/proc/self/status")...)
		}
		const none, kill = "CapPrm:\t0000000000000000\n", "CapPrm:\t0000000000000020\n"
		b.equal(permitted(b.id, "/p/grep"), kill)
		b.equal(permitted(b.id, "/i/grep"), none)
		b.equal(permitted("--cap", "CAP_KILL", b.id, "/i/grep"), none)
		b.equal(permitted("--no-new-privs", b.id, "/p/grep"), none)
	})
}

// The containers of a Pod share /dev/shm, and the socket runs commands.
func TestASupervisorKeepsItsSocketFromOtherContainers(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.must(os.Mkdir(b.path("shm"), 0o777), os.Chmod(b.path("shm"), 0o777|os.ModeSticky))
		b.Mounts = append(b.Mounts, mount("/dev/shm", "bind", b.path("shm"), "rbind"))
		b.Annotations, b.Root.Readonly, b.Process.User.UID = map[string]string{"podinit/spec": "{}"}, true, 1000
		b.shell("echo >/v/up; exec sleep 999")
		b.start()
		b.awaitFile("v/up")
		b.contains(b.do("exec", b.id, "/proc/1/exe", "status"), "main")
		shared, err := filepath.Glob(b.path("shm/*"))
		b.must(err)
		b.equal(fmt.Sprint(shared), "[]")
	})
}

// An annotation is written by whoever may run a Pod, and is read on the host.
func TestAnAnnotationReadsNoFileOfTheHosts(t *testing.T) {
	t.Parallel()
	b := newBox(t, fast)
	b.write("canary/config.json", "leaked: [")
	for _, fields := range []string{
		"bundle: %s", "rootfs: %s", "securityContext: {seccompProfile: {type: Localhost, localhostProfile: %s/config.json}}",
	} {
		var answers []string
		for range 2 {
			b.Annotations = map[string]string{
				"podinit/spec": fmt.Sprintf("apps: [{name: a, command: [x], "+fields+"}]", b.path("canary")),
			}
			b.save()
			answers = append(answers, b.expect(1, b.command("create", b.id)))
			// The second answer is given with the file gone, or back.
			if os.Rename(b.path("canary"), b.path("away")) != nil {
				b.must(os.Rename(b.path("away"), b.path("canary")))
			}
		}
		b.equal(answers[0], answers[1])
	}
}

func TestALateVerbSparesTheNextContainerOfItsID(t *testing.T) {
	bothEngines(t, func(b *box, _ string) {
		b.shell("echo >/v/up; exec sleep 999")
		b.save()
		late := b.command("run", b.id)
		b.must(late.Start())
		b.awaitFile("v/up")
		// It has let go of the lock once another verb can take it.
		b.do("update", "--pids-limit", "99", b.id)
		b.must(late.Process.Signal(unix.SIGSTOP))
		b.do("delete", "--force", b.id)
		b.start()
		b.must(late.Process.Signal(unix.SIGCONT))
		_ = late.Wait()
		b.is(specs.StateRunning)
	})
}
