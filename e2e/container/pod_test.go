package container

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

func shell(script string) string {
	words, _ := json.Marshal([]string{"sh", "-c", strings.ReplaceAll(script, "$$", "$$$$")})
	return string(words)
}

// escapes starts processes that have left their app's session, parent or both.
// Each holds a lock, so a later run can tell if one is still there.
const escapes = `exec 9>v/lock; flock -n 9 || touch v/overlap
	setsid sleep 999 & (sleep 999 &); (setsid sh -c 'env -i setsid sleep 999 & sleep 999' &)`

// bystander is an app with a daemon of its own.
var bystander = `{name: other, command: ` + shell("(setsid sleep 888 &); exec sleep 777") + `}`

func TestARestartWaitsForTheWholeTreeAndSparesOthers(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		p := at(t, `
backoff: {initialSeconds: 0}
apps:
- `+bystander+`
- name: crash
  command: `+shell(escapes+"; until rm v/die 2>/dev/null; do sleep 0.01; done; exit 1")+`
  onFailure: restart
  lifecycle: {postStart: {exec: {command: `+shell("(setsid sleep 555 >/dev/null 2>&1 &)")+`}}}
`).Start()
		daemon := awaitProcesses(p, "sleep 888", 1)
		var earlier []int
		for run := 1; run <= 4; run++ {
			p.AwaitEvent("started", "crash", run)
			now := slices.Concat(awaitProcesses(p, "sleep 999", 4), awaitProcesses(p, "sleep 555", 1))
			if p.Exists("v/overlap") ||
				slices.ContainsFunc(now, func(pid int) bool { return slices.Contains(earlier, pid) }) {
				p.Fatalf("run %d has processes of the one before", run)
			}
			earlier = now
			p.Write("v/die", "")
		}
		if !slices.Equal(processes(p, "sleep 888"), daemon) || p.Count("exited", "other") > 0 {
			p.Fatalf("the other app was touched")
		}
		p.Signal(syscall.SIGTERM)
		p.Wait()
		if len(processes(p, "sleep"))+len(processes(p, "podinit-keeper")) > 0 {
			p.Fatalf("processes outlived podinit")
		}
	})
}

func TestATreeThatKeepsForkingIsEnded(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		p := at(t, `apps: [{name: a, onFailure: restart, maxRestarts: 2, command: `+
			shell(
				`exec 9>v/lock; flock -n 9 || touch v/overlap; hop() { [ -e v/lock ] && { hop & }; }; hop; sleep 0.05; exit 1`,
			)+`}]`)
		p.Start().Ends(1)
		if p.Exists("v/overlap") {
			p.Fatalf("a run began beside the last")
		}
	})
}

func TestWhatAnAppLeavesIsStoppedGracefully(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		for name, script := range flushers {
			p := at(t, `apps: [{name: a, command: `+shell(script)+`}]`).Start()
			p.AwaitFile("v/up")
			p.Signal(syscall.SIGTERM)
			p.Wait()
			if !p.Exists("v/ok") {
				p.Fatalf("%s did not finish", name)
			}
		}
	})
}

func TestAnAppOutlivesItsKeeper(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		p := at(t, `apps: [`+bystander+`, {name: a, onFailure: restart, command: `+
			shell(escapes+"; sleep 444; exit 3")+`}]`).Start()
		daemon, waited := awaitProcesses(p, "sleep 888", 1), awaitProcesses(p, "sleep 444", 1)
		awaitProcesses(p, "sleep 999", 4)
		p.Must(syscall.Kill(parentOf(parentOf(waited[0])), syscall.SIGKILL))
		p.Await("the warning", func() bool { return strings.Contains(p.Stderr(), `the keeper of app "a" was killed`) })
		p.Must(syscall.Kill(waited[0], syscall.SIGKILL))
		p.AwaitEvent("started", "a", 2)
		awaitProcesses(p, "sleep 444", 1)
		if p.Exists("v/overlap") || !slices.Equal(processes(p, "sleep 888"), daemon) ||
			*p.Events("exited")[0].ExitCode != 3 {
			p.Fatalf("its tree was not told from the other's, or its code was lost")
		}
	})
}

func TestAnExitIsSeenThoughTheKeeperWasStopped(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		at(
			t,
			`apps: [{name: a, command: `+shell(
				"until [ -e v/go ]; do sleep 0.01; done; kill -STOP $PPID; exit 3",
			)+`, lifecycle: {postStart: {exec: {command: [touch, v/go]}}}}]`,
		).Start().
			Ends(3)
	})
}

func TestAnAppsGoSettingsLeavePodinitsCollectorOn(t *testing.T) {
	t.Parallel()
	p := subreaper(
		t,
		`apps: [{name: a, command: `+shell(
			"echo $GOGC; exec sleep 999",
		)+`, readinessProbe: {exec: {command: ["true"]}, periodSeconds: 0.001}}]`,
	)
	p.Cmd.Env = append(os.Environ(), "GOGC=off", "GODEBUG=gctrace=1")
	p.Start().
		Await("a collection that the heap's size has caused", func() bool { return strings.Contains(p.Stderr(), " P\n") })
	p.Stop(143).Equal(p.Stdout(), "off\n")
}

func TestAppsDieWithASubreaperThatIsKilled(t *testing.T) {
	t.Parallel()
	p := subreaper(t, `apps: [{name: a, command: `+shell(escapes+"; exec sleep 999")+`}]`).Start()
	awaitProcesses(p, "sleep 999", 5)
	p.Signal(syscall.SIGKILL)
	node.Await(
		t,
		"the tree's end",
		func() bool { return len(processes(p, "sleep"))+len(processes(p, "podinit-keeper")) == 0 },
	)
	p.Do(0, "gc")
	p.Ends(-1)
}

func TestProbesHooksGroupsAndCommands(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		note := func(word string) string { return `{exec: {command: ` + shell("echo "+word+" >>v/story") + `}}` }
		p := at(t, `
apps:
- name: db
  command: `+shell("echo db says $MARK; touch v/db; exec sleep 777")+`
  env: {MARK: own}
  readinessProbe: {exec: {command: [test, -e, v/db]}}
  lifecycle: {preStart: `+note("preStart")+`, postStart: `+note("postStart")+`, preStop: `+note("preStop")+`, postStop: `+note("postStop")+`}
- {name: web, after: [db], command: [sleep, "666"]}
- name: slow
  command: [sleep, "555"]
  readinessProbe: {exec: {command: `+shell("echo >>v/probes; sleep 333 | cat")+`}, periodSeconds: 0.05, timeoutSeconds: 0.05}
groups: [{name: stack, strategy: rest_for_one, members: [db, web], maxRestarts: 9}]
`).Start()
		p.AwaitEvent("started", "web", 1)
		p.Must(syscall.Kill(awaitProcesses(p, "sleep 777", 1)[0], syscall.SIGKILL))
		p.AwaitEvent("started", "web", 2)
		p.Do(0, "restart", "web")
		p.Do(0, "wait", "--for", "ready", "--timeout", "0", "db")
		p.Do(124, "wait", "--for", "ready", "--timeout", "0")
		p.Equal(p.Do(4, "exec", "db", "--", "sh", "-c", "echo $MARK; exit 4"), "own\n")
		p.Equal(p.Do(0, "exec", "-w", "/proc", "db", "--", "pwd"), "/proc\n")
		p.Contains(p.Do(0, "exec", "-t", "db", "--", "tty"), "/dev/pts/")
		p.Contains(p.Do(127, "exec", "db", "--", "no-such-program"), "is not in PATH")
		p.Contains(p.Do(0, "logs", "db"), "db says own")
		p.Contains(p.Do(0, "status", "-o", "json"), `"memoryBytes"`)
		p.Await("several probes", func() bool { return len(p.Read("v/probes")) >= 4 })
		if len(processes(p, "sleep 333")) > 2 {
			p.Fatalf("probes that timed out have piled up")
		}
		p.Signal(syscall.SIGTERM)
		p.Wait()
		p.Equal(p.Read("v/story"), "preStart\npostStart\npostStop\npreStart\npostStart\npreStop\npostStop\n")
	})
}

func TestWhatAnAppInherits(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		p := at(t, `
apps:
- {name: masks, role: init, command: [grep, -E, "Sig(Ign|Blk)", /proc/self/status]}
- {name: files, role: init, command: [ls, /proc/self/fd]}
- {name: plain, role: init, env: {B: own}, command: `+shell(`echo $A $B; ls pod.yaml; ulimit -n; cat`)+`}
- name: set
  workingDir: /usr
  rlimits: {nofile: 50}
  oomScoreAdj: 1000
  securityContext: {allowPrivilegeEscalation: false}
  command: `+shell(`pwd; ulimit -n; cat /proc/self/oom_score_adj; grep NoNewPrivs /proc/self/status`), "--log-format", "raw")
		p.Cmd.Env, p.Cmd.Stdin = append(os.Environ(), "A=inherited", "B=inherited"), strings.NewReader("not for apps")
		p.Wrap(`trap '' HUP PIPE; ulimit -Sn 99; exec "$@" 7</`)
		p.Start().Ends(0).Equal(p.Stdout(), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n0\n1\n2\n3\n"+
			"inherited own\npod.yaml\n99\n/usr\n50\n1000\nNoNewPrivs:\t1\n")
	})
}

func TestAWorkingDirectoryIsMadeOnlyIfAsked(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new")
	p := subreaper(t, `apps: [{name: a, command: [pwd], workingDir: `+dir+`}]`).Start().Ends(125)
	p.Contains(p.Stderr(), "workingDir "+dir+": no such file")
	p = subreaper(t, `apps: [{name: a, command: [pwd], workingDir: `+dir+`, createWorkingDir: true}]`).Start().Ends(0)
	p.Equal(p.Stdout(), dir+"\n")
}

func TestNoSignalCrashesPodinit(t *testing.T) {
	everywhere(t, func(t *testing.T, at place) {
		p := at(
			t,
			`apps: [{name: a, command: `+shell(`trap '' HUP QUIT USR2; trap 'exit 0' USR1; touch v/up; `+idle)+`}]`,
		).Start()
		p.AwaitFile("v/up")
		p.AwaitEvent("started", "a", 1)
		for signal := syscall.Signal(1); signal <= 64; signal++ {
			if !slices.Contains([]syscall.Signal{2, 3, 9, 10, 15, 19, 20, 21, 22, 32, 33}, signal) {
				p.Signal(signal)
			}
		}
		// From outside a container, QUIT would be a stop.
		p.Do(0, "exec", "a", "--", "sh", "-c", "read _ _ _ podinit _ </proc/$PPID/stat; kill -QUIT $podinit")
		p.Do(0, "status")
		p.Signal(syscall.SIGUSR1)
		p.Ends(0)
	})
}

func TestUsers(t *testing.T) {
	t.Parallel()
	const manifest = `
apps:
- name: a
  securityContext: {runAsUser: 65534, runAsGroup: 7, supplementalGroups: [8]}
  command: [sh, -c, 'id -u; id -G; echo $HOME; grep CapEff /proc/self/status; echo again >/dev/stdout; echo mine >$PODINIT_TERMINATION_LOG; ls ${PODINIT_TERMINATION_LOG%/*} 2>/dev/null || exit 3']`
	p := subreaper(t, manifest).Start().Ends(3)
	p.Equal(p.Stdout(), "65534\n7 8\n/nonexistent\nCapEff:\t0000000000000000\nagain\n")
	p.Equal(p.App("a").State.Terminated.Message, "mine\n")

	p = entrypoint(t, manifest).Start().Ends(125)
	p.Contains(p.Stderr(), `app "a": to run as user 65534 needs CAP_KILL, CAP_SETGID, CAP_SETUID`)
	p = entrypoint(t, `apps: [{name: a, command: [id], securityContext: {runAsGroup: 7}}]`).Start().Ends(125)
	p.Contains(p.Stderr(), "needs CAP_SETGID")
	entrypoint(t, `apps: [{name: a, command: [id], securityContext: {runAsUser: 0}}]`).Start().Ends(0)
}

func TestAnAppOfAnotherUserCannotOpenPodinitsFiles(t *testing.T) {
	t.Parallel()
	script := shell(`for pid in 1 $PPID; do cat /proc/$pid/environ && exit 1; done; exit 0`)
	p := asPID1(podtest.New(t, `apps: [{name: a, securityContext: {runAsUser: 65534}, command: `+script+`}]`), "", "")
	p.Start().Ends(0).Contains(p.Stderr(), "Permission denied")
}

func TestTheSocketRefusesAnotherUserEvenIfItsModeDoesNot(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "curl", "setpriv")
	p := subreaper(t, `apps: [{name: a, command: [sleep, "99"]}]`).Start()
	p.AwaitEvent("started", "a", 1)
	p.Do(0, "status")
	p.Must(
		os.Link(p.Path("state/pods/"+p.Name+"/control.sock"), p.Path("v/socket")),
		os.Chmod(p.Path("v/socket"), 0o666),
	)
	ask := func(uid string) node.Result {
		return node.Run(
			t,
			"env",
			"-C",
			p.Path("v"),
			"setpriv",
			"--reuid",
			uid,
			"curl",
			"-qs",
			"--noproxy",
			"*",
			"--unix-socket",
			"socket",
			"http://localhost/v1/status",
		)
	}
	ask("65534").Prints("only podinit's own user and root may ask\n")
	ask("0").Says(`"phase"`)
}

func TestTerminationMessages(t *testing.T) {
	t.Parallel()
	p := entrypoint(t, `
apps:
- {name: a, onFailure: restart, maxRestarts: 1, command: `+shell(`until [ -e v/b ]; do sleep 0.01; done
	[ -e v/a ] || echo first run >$PODINIT_TERMINATION_LOG; echo last run >>$PODINIT_TERMINATION_LOG; touch v/a; exit 3`)+`}
- {name: b, command: `+shell(`echo of b >$PODINIT_TERMINATION_LOG; yes shared | head -n 999 >termination-log; echo its end >>termination-log; touch v/b`)+`}
`).Start().Ends(3)
	p.Equal(p.App("a").State.Terminated.Message, "last run\n")
	p.Equal(p.App("b").State.Terminated.Message, "of b\n")
	log := p.Read("termination-log")
	if !strings.HasPrefix(log, "pod "+p.Name+" failed (exit 3)") || !strings.HasSuffix(log, "shared\nits end\n") ||
		len(log) > 4096 {
		p.Fatalf("the termination log has %d bytes: %q", len(log), log)
	}
}

func TestFieldsThatNeedIsolationAreRefused(t *testing.T) {
	t.Parallel()
	p := subreaper(t, `hostname: h
hostAliases: [{ip: 127.0.0.9, hostnames: [x]}]
dnsConfig: {searches: [example]}
shareProcessNamespace: false
resources: {limits: {pids: 9}}
securityContext: {sysctls: [{name: kernel.shmmni, value: 9}], seccompProfile: {type: RuntimeDefault}}
volumes: [{name: v}]
apps:
- name: a
  command: [touch, v/ran]
  rootfs: fs
  volumeMounts: [{name: v, mountPath: /v}]
  resources: {limits: {memory: 64Mi}}
  terminationMessagePath: /why
  ports: [{containerPort: 80, hostPort: 8080, hostIP: 127.0.0.1}]
  securityContext:
    readOnlyRootFilesystem: true
    capabilities: {drop: [KILL]}
    ambientCapabilities: [CHOWN]
    maskedPaths: [/etc]
    readonlyPaths: [/usr]
- {name: b, image: localhost/x, securityContext: {privileged: true}}
`).Start().Ends(125)
	var fields []string
	for line := range strings.Lines(p.Stderr()) {
		parts := strings.Split(line, ": ")
		p.Contains(line, "pod.yaml:", "needs isolation, and --isolation is none; ")
		fields = append(fields, strings.Split(parts[0], ":")[1]+" "+parts[1])
	}
	p.Equal(strings.Join(fields, "\n"), `1 hostname
2 hostAliases
3 dnsConfig
4 shareProcessNamespace
5 resources
6 securityContext.sysctls
6 securityContext.seccompProfile
7 volumes[0]
11 apps[0].rootfs
12 apps[0].volumeMounts
13 apps[0].resources
14 apps[0].terminationMessagePath
15 apps[0].ports[0].hostPort
15 apps[0].ports[0].hostIP
17 apps[0].securityContext.readOnlyRootFilesystem
18 apps[0].securityContext.capabilities
19 apps[0].securityContext.ambientCapabilities
20 apps[0].securityContext.maskedPaths
21 apps[0].securityContext.readonlyPaths
22 apps[1].image
22 apps[1].securityContext.privileged`)
	p.Equal(p.Do(125, "validate", "--isolation", "none", "pod.yaml"), p.Stderr())
	p.Do(0, "validate", "pod.yaml")
}

func TestAKubernetesPodRunsWithItsImageMappedToTheRoot(t *testing.T) {
	t.Parallel()
	const manifest = `{apiVersion: v1, kind: Pod, metadata: {name: k}, spec: {restartPolicy: Never, containers: [{name: a, image: localhost/x, command: [ls, pod.yaml]}]}}`
	p := subreaper(t, manifest, "--image", "*=/").Start().Ends(0)
	p.Equal(p.Stdout(), "pod.yaml\n")
	p.Do(0, "validate", "--isolation", "none", "--image", "*=/", "pod.yaml")
	p = subreaper(t, manifest, "--image", "*=fs").Start().Ends(125)
	p.Contains(p.Stderr(), "spec.containers[0].image: needs isolation")
	p = subreaper(
		t,
		strings.Replace(
			manifest,
			"command:",
			"env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}], command:",
			1,
		),
		"--image",
		"*=/",
	).Start().
		Ends(125)
	p.Contains(p.Stderr(), "spec.containers[0].env: needs isolation")
}

func TestFlagsAndOperatorRulesThatNeedIsolationAreRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ flag, config, want string }{
		{"-d", "", "--detach needs isolation"},
		{"-p=8080:80", "", "--publish needs isolation"},
		{"--net=private", "", "--net needs isolation"},
		{"--engine=fast", "", "--engine needs isolation"},
		{"-q", "allow: {hostPaths: false}", "`allow` cannot be enforced"},
		{"-q", "seccompProfile: p.json", "`seccompProfile` cannot be enforced"},
		{"-q", "cgroupParent: /pods", "`cgroupParent` cannot be enforced"},
		{"-q", "maskedPaths: [/etc]", "`maskedPaths` cannot be enforced"},
		{"-q", "readonlyPaths: [/etc]", "`readonlyPaths` cannot be enforced"},
	} {
		p := subreaper(t, `apps: [{name: a, command: [touch, v/ran]}]`, c.flag, "--config", "config")
		p.Write("config", c.config)
		p.Start().Ends(125).Contains(p.Stderr(), c.want)
		p.Contains(p.Do(125, "run", c.flag, "--config", "config", "--", "touch", "v/ran"), c.want)
		if p.Exists("v/ran") {
			p.Fatalf("it ran despite %s %s", c.flag, c.config)
		}
	}
}

func TestAutoNeverFallsBackUnlessPID1(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{name: a, command: [touch, v/ran]}]`)
	p.Wrap(`exec ` + noCapabilities + ` "$@"`)
	p.Start().Ends(125).Contains(p.Stderr(), "--isolation none")
}

func TestAPID1ThatFailsToIsolateNamesTheFlag(t *testing.T) {
	t.Parallel()
	p := asPID1(
		podtest.New(t, `{hostname: h, apps: [{name: a, command: [touch, v/ran]}]}`),
		"mount -t tmpfs -o ro none /sys/fs/cgroup",
		"",
	)
	p.Start().Ends(125).Contains(p.Stderr(), "--isolation none")
}

func TestAForeignProcIsRefused(t *testing.T) {
	t.Parallel()
	p := subreaper(t, `apps: [{name: a, command: [touch, v/ran]}]`)
	p.Cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	p.Start().Ends(125).Contains(p.Stderr(), "mount it for this pid namespace")
}

// readOnlyDev leaves /dev/shm as the best place for state, as it is for an ordinary user.
const readOnlyDev = "mount -o remount,bind,ro /dev"

func TestStoredOutputLeavesRoomOnASmallTmpfs(t *testing.T) {
	t.Parallel()
	p := command(t, podtest.Binary(t), "run", "-q", "pod.yaml")
	p.Cmd.Env, p.Cmd.Stdout = []string{"PATH=" + os.Getenv("PATH")}, nil
	p.Write("pod.yaml", `
apps:
- {name: flood, role: init, command: `+shell("yes a line of output | head -c 3000000")+`}
- {name: look, command: `+shell(podtest.Binary(t)+" logs flood --tail 1 >v/log; du -sk /dev/shm >v/used")+`}`)
	asPID1(p, "mount -t tmpfs -o size=1m shm /dev/shm; "+readOnlyDev, noCapabilities).Start().Ends(0)
	used, _ := strconv.Atoi(strings.Fields(p.Read("v/used"))[0])
	if used == 0 || used > 1024/8+16 || p.Read("v/log") == "" {
		p.Fatalf("%d KiB are in use, and the log ends with %q", used, p.Read("v/log"))
	}
}

func TestWhatAKilledContainerLeftInASharedTmpfsIsCleared(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	container := func(script string) *podtest.Pod {
		p := command(t, podtest.Binary(t), "run", "pod.yaml")
		p.Cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
		p.Write("pod.yaml", `apps: [{name: a, command: `+shell(script)+`}]`)
		return asPID1(p, "mount --bind "+shared+" /dev/shm; "+readOnlyDev, noCapabilities).Start()
	}
	roots := func(p *podtest.Pod, want int) {
		t.Helper()
		if found, _ := filepath.Glob(shared + "/*"); len(found) != want {
			p.Fatalf("want %d roots: %q", want, found)
		}
	}
	killed, living := container("touch v/up; sleep 99"), container("touch v/up; sleep 99")
	killed.AwaitFile("v/up")
	living.AwaitFile("v/up")
	roots(killed, 2)
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	roots(container("true").Ends(0), 1)
	living.Signal(syscall.SIGTERM)
	living.Wait()
	roots(living, 0)
}

func TestThePodOfTheDocsIsValid(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, "")
	page, err := os.ReadFile(podtest.Project(t, "docs/guides/container.md"))
	p.Must(err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ := strings.Cut(rest, "```")
	p.Write("pod.yaml", example)
	p.Do(0, "validate", "--isolation", "none", "pod.yaml")
}

func TestSocketActivation(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{name: a, ports: [{name: web, containerPort: 8080, socketActivated: true}], command: `+
		shell(`echo $LISTEN_FDS $LISTEN_FDNAMES; test $LISTEN_PID = $$ -a -S /dev/fd/3`)+`}]`, "--isolation", "none")
	p.Cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	p.Start().Ends(0).Equal(p.Stdout(), "1 web\n")
}

func TestRestartsLeakNothing(t *testing.T) {
	t.Parallel()
	p := subreaper(t, `
backoff: {initialSeconds: 0}
apps: [{name: a, onFailure: restart, command: `+shell(`[ -e v/rest ] && touch v/resting && exec sleep 99; (setsid sleep 999 &); exit 1`)+`}]`).Start()
	p.AwaitEvent("started", "a", 60)
	p.Write("v/rest", "")
	p.AwaitFile("v/resting")
	awaitProcesses(p, "podinit-keeper", 1)
	// Stdio, the reports, the record, an app's pipes and the runtime's own come to about 25.
	if open, _ := os.ReadDir("/proc/" + strconv.Itoa(p.Cmd.Process.Pid) + "/fd"); len(open) > 40 {
		p.Fatalf("podinit has %d descriptors", len(open))
	}
}

func TestStopSucceedsThoughTheSpareRootGoesWithThePod(t *testing.T) {
	t.Parallel()
	p := command(t, "sh", "-ec", `mount -t tmpfs -o ro lib /var/lib
		$0 run -q --isolation none pod.yaml & until [ -e v/up ]; do sleep 0.01; done
		$0 stop; wait; find /dev/ -name "podinit*"`, podtest.Binary(t))
	p.Cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	p.Write("pod.yaml", `apps: [{name: a, command: `+shell("touch v/up; exec sleep 99")+`}]`)
	asPID1(p, "", "").Start().Ends(0).Equal(p.Stdout(), "")
}
