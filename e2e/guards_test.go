package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func byEngine(engine, fast, libcontainer string) string {
	if engine == "--engine=fast" {
		return fast
	}
	return libcontainer
}

func TestAppGetsNoStrayDescriptorAndItsOwnStdio(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`, engine)
		p.Wrap(`exec "$@" 7<"$PWD"`)
		p.Start().Await("the app", func() bool { return running(p, "a", "sleep", "999") == 1 })
		targets := func(pid int) (links []string) {
			dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				link, _ := os.Readlink(dir + entry.Name())
				links = append(links, link)
			}
			return links
		}
		app, launcher := targets(processes(p, "a")[0]), strings.Join(targets(p.Cmd.Process.Pid), "\n")
		if len(app) != 3 || strings.Contains(launcher, app[1]) || strings.Contains(launcher, app[2]) {
			p.Fatalf("the app holds %q, and the launcher %q", app, launcher)
		}
		if held := strings.Join(targets(p.Init()), "\n") + "\n"; strings.Contains(held, p.Dir+"\n") {
			p.Fatalf("PID 1 holds %q", held)
		}
	})
}

func TestWorkingDirCannotFollowAMagicLink(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
shareProcessNamespace: true
apps: [{<<: *app, name: a, workingDir: /v/link, securityContext: {privileged: true}, command: [ls]}]`, engine)
		p.Must(os.Symlink("/proc/1/root", p.Path("v/link")))
		p.Start().Ends(125).Contains(p.App("a").State.Terminated.Message, "workingDir /v/link: "+
			byEngine(engine, "too many levels of symbolic links", "no such file"))
	})
}

func TestWorkingDirLiesAboveTheMasks(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		for _, shared := range []bool{true, false} {
			// Only the pod's own network is at stake if the guard fails.
			p := podtest.New(t, fmt.Sprintf(`
shareProcessNamespace: %t
apps:
- {<<: *app, name: sysctl, workingDir: /work, command: [sh, -c, 'echo 77 2>/dev/null >net/ipv4/ip_default_ttl || echo refused']}
- {<<: *app, name: masked, workingDir: /secret, securityContext: {maskedPaths: [/secret]}, command: [sh, -c, 'cat f 2>/dev/null || echo refused']}
- {<<: *app, name: fixed, workingDir: /secret, securityContext: {readonlyPaths: [/secret]}, command: [sh, -c, 'touch g 2>/dev/null || echo refused']}`, shared), "--log-format=raw", engine)
			p.OwnRootfs()
			p.Write("fs/secret/f", "canary\n")
			p.Must(os.Mkdir(p.Path("fs/proc/sys"), 0o755), os.Symlink("/proc/sys", p.Path("fs/work")))
			p.Equal(p.Start().Ends(0).Stdout(), "refused\nrefused\nrefused\n")
		}
	})
}

func TestRootfsThatContainsTheStateRootDoesNotShowIt(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `apps: [{<<: *app, name: a, command: [ls, -A, /tmp/state]}]`, "--root=fs/tmp/state", engine)
		p.OwnRootfs()
		p.Equal(p.Start().Ends(0).Stdout(), "")
	})
}

func TestAppCannotSpoilWhatPid1Shares(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		podtest.Need(t, "prlimit")
		p := podtest.Run(t, 0, `
shareProcessNamespace: true
apps:
- {name: vandal, role: init, securityContext: {capabilities: {drop: [ALL]}}, command: [sh, -c, 'prlimit --pid 1 --nofile=3:3; chmod 0 /dev/stdin; true']}
- {name: next, securityContext: {runAsUser: 101}, command: [cat, /dev/stdin, /proc/timer_list]}`, engine)
		// libcontainer gives each app its own /dev/null as stdin.
		p.Contains(p.Stderr(), "Operation not permitted", byEngine(engine, "Read-only file system", ""))
	})
}

func TestBinaryCannotBeOverwrittenThroughProc(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`, engine)
		p.Must(os.Mkdir(p.Path("bin"), 0o755), exec.Command("cp", p.Cmd.Path, p.Path("bin/podinit")).Run())
		p.Cmd.Path = p.Path("bin/podinit")
		original := p.Read("bin/podinit")
		// A handle outlives the process, and with it the ban on writing to a running program.
		handle, err := os.Open("/proc/" + strconv.Itoa(p.Start().Init()) + "/exe")
		p.Must(err)
		defer func() { _ = handle.Close() }()
		p.AwaitEvent("started", "a", 1)
		p.Stop(143)
		// Not even all of root's capabilities make the mount writable.
		_ = unix.MountSetattr(
			int(handle.Fd()),
			"",
			unix.AT_EMPTY_PATH,
			&unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY},
		)
		if tree, err := unix.OpenTree(int(handle.Fd()), "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE); err == nil {
			t.Errorf("the binary's mount was copied (%v)", unix.Close(tree))
		}
		err = os.WriteFile(fmt.Sprintf("/proc/self/fd/%d", handle.Fd()), []byte("#!/bin/false\n"), 0)
		if err == nil || p.Read("bin/podinit") != original {
			t.Errorf("the binary was overwritten (error %v)", err)
		}
	})
}

// raceStarts is how often a sibling gets to win a race. libcontainer's starts are slow, as is an emulator.
func raceStarts(engine string) int {
	switch {
	case engine == "--engine=libcontainer":
		return 40
	case testing.Short():
		return 20
	default:
		return 500
	}
}

func TestSiblingCannotRedirectAMount(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		// In PID 1's root, the link would lead to the canary.
		p := podtest.New(t, `
backoff: {initialSeconds: 0}
volumes: [{name: v, hostPath: {path: v}}, {name: secret, hostPath: {path: secret}}, {name: e, emptyDir: {}}]
apps:
- {<<: *app, name: swapper, role: sidecar, command: [payload, swap, /v/dir, /v/link], resources: {limits: {cpu: 300m}}}
- name: victim
  rootfs: fs
  onExit: restart
  maxRestarts: `+strconv.Itoa(raceStarts(engine))+`
  volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /sub, subPath: dir}, {name: e, mountPath: /v/dir/point}]
  command: [ls, /sub]`, "-q", engine)
		p.Write("secret/canary", "")
		p.Write("v/dir/honest", "")
		p.Must(os.Symlink("/volumes/secret", p.Path("v/link")))
		p.Start().Wait()
		p.Contains(p.Stdout(), "honest")
		entries, err := os.ReadDir(p.Path("secret"))
		p.Must(err)
		if strings.Contains(p.Stdout(), "canary") || len(entries) != 1 {
			p.Fatalf("the link was followed out of the volume; the secret holds %v", entries)
		}
	})
}

func TestImagesSymlinksCannotMoveKernelFilesystems(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		for link, c := range map[string]struct{ target, refusal string }{
			"dev":  {"/v", "mount /dev: it is a symbolic link"},
			"proc": {"tmp", "mount /proc: it is a symbolic link"},
			"sys":  {"/tmp", "mount /sys: it is a symbolic link"},
			"v":    {"/proc/sys", byEngine(engine, "mount /v: it leads into /proc", "proc-safety")},
		} {
			for _, shared := range []bool{true, false} {
				p := podtest.New(
					t,
					fmt.Sprintf(
						"shareProcessNamespace: %t\napps: [{<<: *app, name: a, command: [sh, -c, 'ls /proc/sys']}]",
						shared,
					),
					engine,
				)
				p.OwnRootfs()
				p.Must(os.RemoveAll(p.Path("fs/"+link)), os.Symlink(c.target, p.Path("fs/"+link)))
				// In a pid namespace of its own the fast engine's /proc comes last, and covers the mount.
				p.Start()
				if link == "v" && !shared && engine == "--engine=fast" {
					p.Ends(0).Contains(p.Stdout(), "kernel\n")
				} else {
					p.Ends(125).Contains(p.App("a").State.Terminated.Message, c.refusal)
				}
			}
		}
	})
}

func TestMasksDoNotTrustTheImagesDev(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(
			t,
			`apps: [{<<: *app, name: a, command: [sh, -c, 'stat -Lc %t,%T /dev/null /proc/timer_list; ls /sys/firmware; stat -fc %T /dev/pts; cat /etc/hostname']}]`,
			engine,
		)
		p.OwnRootfs()
		p.Write("canary", "untouched")
		p.Must(
			os.Symlink("/proc/version", p.Path("fs/dev/null")),
			os.Symlink("/tmp", p.Path("fs/dev/pts")),
			os.Symlink(p.Path("canary"), p.Path("fs/etc/hostname")),
		)
		p.Contains(p.Start().Ends(0).Stdout(), "1,3\n1,3\ndevpts\n"+p.Name+"\n")
		p.Equal(p.Read("canary"), "untouched")
	})
}

func TestAccountFilesCannotHangAStart(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `apps: [{<<: *app, name: a, command: ["true"]}]`, engine)
		p.OwnRootfs()
		p.Must(os.Remove(p.Path("fs/etc/passwd")), syscall.Mkfifo(p.Path("fs/etc/passwd"), 0o644))
		p.Start().Ends(125).Contains(p.Stderr(), "read /etc/passwd: not a regular file")
	})
}

func TestSiblingSeesNoHalfStartedProcess(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		if setting, _ := os.ReadFile(
			"/proc/sys/fs/suid_dumpable",
		); string(setting) == "1\n" &&
			engine == "--engine=libcontainer" {
			podtest.Missing(t, "an fs.suid_dumpable other than 1, under which libcontainer leaves a new process open")
		}
		restarts := raceStarts(engine)
		p := podtest.Run(t, 0, `
shareProcessNamespace: true
backoff: {initialSeconds: 0}
securityContext: {runAsUser: 101}
apps:
- {<<: *app, name: snoop, role: sidecar, command: [payload, snoop], resources: {limits: {cpu: 500m}}}
- {<<: *app, name: a, onExit: restart, maxRestarts: `+strconv.Itoa(restarts)+`, command: ["true"]}`, "-q", engine)
		p.Equal(fmt.Sprint(p.Count("started", "a")-restarts, p.Count("started", "snoop"), p.Stdout()), "1 1")
	})
}

// A change of user sets the dumpable flag to fs.suid_dumpable, which is 1 under QEMU.
func TestSiblingSeesNoStepOfAChangeOfUser(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "busybox")
	for flag, app := range map[string]string{"--isolation=pod": "<<: *app", "--isolation=none": "workingDir: /"} {
		t.Run(flag, func(t *testing.T) {
			p := podtest.New(t, `
securityContext: {runAsUser: 101, runAsGroup: 102}
apps: [{`+app+`, name: a, command: [busybox, free]}]`, "-q", flag)
			seen := make(chan string, 1000)
			podtest.HoldSyscalls(t, func(pid int) {
				proc := "/proc/" + strconv.Itoa(pid)
				if status, _ := os.ReadFile(proc + "/status"); !strings.Contains(string(status), "\nUid:\t101\t") {
					return
				}
				sibling := exec.Command("readlink", proc+"/exe")
				sibling.Dir, sibling.SysProcAttr = "/", &syscall.SysProcAttr{
					Credential: &syscall.Credential{Uid: 101, Gid: 102},
				}
				program, _ := sibling.Output()
				seen <- path.Base(strings.TrimSpace(string(program)))
			}, podtest.Syscall{Number: unix.SYS_PRCTL, Operation: unix.PR_SET_DUMPABLE}, podtest.Syscall{Number: unix.SYS_CAPSET}, podtest.Syscall{Number: unix.SYS_SYSINFO})
			p.Start().Ends(0)
			var programs []string
			for len(seen) > 0 {
				programs = append(programs, <-seen)
			}
			// Nothing until the exec, and then the app's own program.
			p.Equal(strings.Join(slices.Compact(programs), " "), ". busybox")
		})
	}
}

func TestTerminationFileIsBoundedAndEscaped(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 1, `
apps:
- {<<: *app, name: flood, command: [sh, -c, 'dd if=/dev/zero bs=1M count=1024 2>/dev/null >/dev/termination-log; wc -c </dev/termination-log; exit 1']}
- {<<: *app, name: escapes, command: [sh, -c, 'printf "\033[2Jx\npod ok succeeded" >/dev/termination-log; exit 1']}
- <<: *app
  name: swapped
  securityContext: {capabilities: {add: [SYS_ADMIN]}}
  terminationMessagePolicy: File
  command: [sh, -c, 'umount /dev/termination-log && rm /dev/termination-log && mkfifo /dev/termination-log; exit 1']`, engine)
		p.Equal(linesOf(p.Stdout(), "flood"), "1048576\n")
		p.Equal(p.App("swapped").State.Terminated.Message, "")
		p.Contains(p.Stderr(), `| \x1b[2Jx`, "| pod ok succeeded")
	})
}

func TestFileCapabilitiesGrantNothingExtra(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		podtest.Need(t, "setcap")
		p := podtest.New(t, `
apps:
- {<<: *app, name: inheritable, securityContext: {runAsUser: 101}, command: [/i/grep, CapPrm, /proc/self/status]}
- {<<: *app, name: permitted, securityContext: {runAsUser: 101}, command: [/p/grep, CapPrm, /proc/self/status]}
- {<<: *app, name: barred, securityContext: {runAsUser: 101, allowPrivilegeEscalation: false}, command: [/p/grep, CapPrm, /proc/self/status]}`, engine)
		p.OwnRootfs()
		output(
			p,
			exec.Command(
				"sh",
				"-ec",
				`cd "$0"; for f in i p; do mkdir $f; cp bin/busybox $f/grep; setcap cap_net_raw=$f $f/grep; done`,
				p.Path("fs"),
			),
		)
		p.Start().Ends(0)
		for app, want := range map[string]string{"inheritable": "0000", "permitted": "2000", "barred": "0000"} {
			p.Equal(linesOf(p.Stdout(), app), "CapPrm:\t000000000000"+want+"\n")
		}
	})
}

func TestProbeOutputIsBounded(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Start(t, `
apps:
- <<: *app
  name: a
  command: [sleep, "999"]
  readinessProbe: {exec: {command: [dd, if=/dev/zero, bs=1M, count=1024]}, initialDelaySeconds: 0.3, timeoutSeconds: 100}`, engine)
		p.AwaitEvent("started", "a", 1)
		before := p.InitStatus("VmRSS")
		p.AwaitEvent("ready", "a", 1)
		if grown := p.InitStatus("VmRSS") - before; grown > 8<<10 {
			t.Errorf("PID 1 grew by %d kB", grown)
		}
	})
}

func TestPid1IsClosedToApps(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 0, `
shareProcessNamespace: true
x-try: &try
- sh
- -c
- |
  exec 2>/dev/null
  grep -q podinit /proc/1/comm /proc/1/cmdline && echo visible
  [ $$$$ = 1 ] && exit
  for f in root/etc fd exe environ mountinfo; do ls -L /proc/1/$f >/dev/null && echo opened $f; done
  echo 1000 >/proc/1/oom_score_adj && echo raised
  payload trace-init | grep -v "not permitted"
  true
apps:
- {<<: *app, name: root, command: *try}
- {<<: *app, name: bare, command: *try, securityContext: {capabilities: {drop: [ALL]}}}
- {<<: *app, name: user, command: *try, securityContext: {runAsUser: 101}}
- {<<: *app, name: tracer, command: [sh, -c, 'cat /proc/1/comm; true'], securityContext: {capabilities: {add: [SYS_PTRACE]}}}
- {<<: *app, name: all, command: [sh, -c, 'cat /proc/1/comm; true'], securityContext: {capabilities: {add: [ALL]}}}`, engine)
		p.Equal(
			fmt.Sprint(strings.Count(p.Stdout(), "\n"), linesOf(p.Stdout(), "tracer"), linesOf(p.Stdout(), "all")),
			"2sh\nsh\n",
		)
	})
}

func TestNoSignalFromAnAppKillsPid1(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		podtest.Run(t, 0, `
shareProcessNamespace: true
apps:
- {<<: *app, name: sender, role: init, command: [payload, signal-init]}
- {<<: *app, name: after, command: [sh, -c, 'sleep 0.1'], onFailure: restart}`, engine)
	})
}

func TestSignalNeverReachesARecycledPid(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `
apps:
- {<<: *app, name: gone, command: [sh, -c, 'echo $$$$ >/v/pid']}
- <<: *app
  name: recycler
  role: sidecar
  securityContext: {privileged: true}
  command:
  - sh
  - -c
  - |
    until [ -e /v/go ]; do sleep 0.05; done
    old=$(cat /v/pid)
    until [ "$!" = $old ]; do echo $((old - 1)) >/proc/sys/kernel/ns_last_pid; sleep 999 & done
    touch /v/recycled; wait $old; touch /v/hit
- {<<: *app, name: stays, command: [sh, -c, 'trap "touch /v/got" USR1; touch /v/up; IDLE']}`)
	p.AwaitEvent("exited", "gone", 1)
	p.Write("v/go", "")
	p.AwaitFile("v/recycled", "v/up")
	p.Signal(syscall.SIGUSR1)
	p.AwaitFile("v/got")
	p.Equal(fmt.Sprint(p.Exists("v/hit")), "false")
}

func TestCommandCannotLeadThroughPid1sDescriptors(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		manifest := "apps:\n"
		for fd := 3; fd < 20; fd++ {
			// PID 1 holds directories of its own root, and the host's root.
			manifest += fmt.Sprintf(
				"- {<<: *app, name: a%d, command: [/proc/self/fd/%[1]d/../roots/0/bin/echo, escaped]}\n",
				fd,
			)
			manifest += fmt.Sprintf(
				"- {<<: *app, name: b%d, command: [/proc/self/fd/%[1]d/bin/busybox, echo, escaped]}\n",
				fd,
			)
		}
		p := podtest.Start(t, "\n"+manifest, engine)
		p.Wait()
		p.Equal(p.Stdout(), "")
		p.Contains(p.Stderr(), "no such file")
	})
}

func TestMountCannotTakeThePlaceOfAnAppsOwnProc(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, "shareProcessNamespace: false\napps: [{<<: *app, name: a, command: ['true']}]", engine)
		p.OwnRootfs()
		p.Must(os.Symlink("/proc", p.Path("fs/v")))
		p.Start().Ends(125).Contains(p.Stderr(), byEngine(engine, "mount /v: it leads into /proc", "proc-safety"))
	})
}

// The app has all of PID 1's capabilities and no hidepid. PID 1's saved group id
// would shut it out too, so the flag is also read from who owns its files in /proc.
func TestPid1IsNotDumpable(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		podtest.Need(t, "setpriv")
		p := podtest.New(t, `
shareProcessNamespace: true
apps: [{<<: *app, name: a, securityContext: {privileged: true}, command: [sh, -c, 'cat /proc/1/comm; readlink /proc/1/root; stat -c %g /proc/1/environ']}]`, engine)
		// Under another group, libcontainer would need SYS_PTRACE to start the app.
		p.Wrap(
			`exec setpriv --regid ` + byEngine(
				engine,
				"4321",
				"0",
			) + ` --clear-groups --bounding-set -sys_ptrace --inh-caps -sys_ptrace "$@"`,
		)
		p.Equal(p.Start().Ends(0).Stdout(), "podinit\n0\n")
	})
}

func TestOnlyTheEndOfATerminationFileIsRead(t *testing.T) {
	t.Parallel()
	p := podtest.Run(
		t,
		1,
		`apps: [{<<: *app, name: a, command: [sh, -c, '(yes | head -c 9000; printf end) >/dev/termination-log; exit 1']}]`,
	)
	message := p.App("a").State.Terminated.Message
	p.Equal(fmt.Sprint(len(message), strings.HasSuffix(message, "end")), "4096 true")
}

func TestAnImagesAccountCannotWrapToRoot(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `apps: [{<<: *app, name: a, securityContext: {user: huge}, command: [id]}]`, engine)
		p.OwnRootfs()
		p.Write("fs/etc/passwd", "huge:x:4294967296:1::/:\n")
		p.Start().Ends(125).Contains(p.Stderr(), "4294967296 is out of range")
	})
}

func TestATerminalIsNotTakenFromAReplacedPath(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
apps:
- <<: *app
  name: a
  securityContext: {capabilities: {add: [SYS_ADMIN]}}
  command: [sh, -c, 'mount --bind /v/pts /dev/pts && touch /v/up && exec sleep 999']`, engine)
		p.Write("v/pts/ptmx", "canary")
		p.Start().AwaitFile("v/up")
		p.AwaitEvent("started", "a", 1)
		p.Contains(p.Do(125, "exec", "-t", "--", "true"), byEngine(engine, "/dev/pts/ptmx has been replaced", "ptmx"))
		p.Equal(p.Read("v/pts/ptmx"), "canary")
	})
}

func TestSecurityPageNamesTestsThatExist(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(podtest.Project(t, "docs/internals/guards.md"))
	declared, grepErr := exec.Command("grep", "-rhoE", "--include=*_test.go", "--exclude-dir=.cache", `^func Test\w+\(`, podtest.Project(t, ".")).
		Output()
	if err = errors.Join(err, grepErr); err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`Test[A-Z]\w+`).FindAllString(string(page), -1) {
		if !strings.Contains(string(declared), "func "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
}

// The route is one that would answer 200 whatever the body.
func TestControlSocketBoundsARequest(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "curl")
	p := sleeper(t, true)
	for size, want := range map[int]string{1 << 19: "200", 1 << 20: "400"} {
		p.Write("body", strings.Repeat("x", size))
		cmd := exec.Command(
			"curl",
			"-s",
			"--noproxy",
			"*",
			"-XGET",
			"--data-binary",
			"@body",
			"-o",
			"answer",
			"-w",
			"%{http_code}",
			"--unix-socket",
			socketPath(p),
			"http://pod/v1/status",
		)
		cmd.Dir = p.Dir
		// A refusal may cut the upload short, which curl reports too.
		code, _ := cmd.Output()
		p.Equal(strings.Replace(string(code), "000", "400", 1), want)
	}
}

// With threads, each doubling of the table would stall PID 1 for an RCU grace period.
func TestPid1HasRoomForItsDescriptorsFromItsBoot(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`)
	p.Start().AwaitEvent("started", "a", 1)
	if size := p.InitStatus("FDSize"); size < 1024 {
		p.Fatalf("its table has room for %d descriptors", size)
	}
}
