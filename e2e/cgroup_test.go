package e2e

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// Tests named TestCgroup… run on this machine, and again on cgroup v2 under QEMU.

func TestUnderCgroupV2(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "qemu-system-x86_64", "cpio", "apt-get")
	if runtime.GOARCH != "amd64" {
		podtest.Missing(t, "an x86-64 machine")
	}
	tree := t.TempDir()
	build := exec.Command("go", "test", "-c", "-ldflags=-s", "-o", filepath.Join(tree, "e2e.test"), ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{build, exec.Command("cp", "-a", podtest.Binary(t), podtest.Rootfs(t), tree)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	// As on a systemd host, the tests start in a leaf with no controllers turned on.
	// libcontainer takes ten seconds to start an app there, so it skips the cases that no cgroup bears on.
	// suid_dumpable is machine-wide, so only here can a change of user be made to expose a child.
	// libcontainer has no guard against that, so its case runs only on the host.
	out, err := exec.Command(podtest.Project(t, "scripts/vm.sh"), tree, `
		echo 1 >/proc/sys/fs/suid_dumpable && mkdir -p /sys/fs/cgroup/slice/shell && echo $$ >/sys/fs/cgroup/slice/shell/cgroup.procs &&
		CI=true `+podtest.FilesVariable+`=/files /files/e2e.test -test.v -test.short -test.parallel 2 -test.run '^TestCgroup|^TestCrashedAppsChildren|^TestPodHasItsOwn|^TestHooksRun|^TestSiblingSeesNo' \
			-test.skip '^Test(CrashedApps|HooksRun|SiblingSeesNo)/libcontainer|EnginesAgree/(user|capabilities|ambient|own_profile)'`).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: TestCgroupLimitsAreSet") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestCgroupLimitsAreSet(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		files, want := "memory/memory.limit_in_bytes memory/memory.soft_limit_in_bytes cpu/cpu.shares cpu/cpu.cfs_quota_us pids/pids.max",
			"67108864\n33554432\n256\n50000\n77\n"
		if onlyCgroupV2() {
			files, want = "memory.max memory.low memory.swap.max memory.oom.group cpu.weight cpu.max pids.max", "67108864\n33554432\n0\n1\n35\n50000 100000\n77\n"
		}
		// The leftover process has the first run's cgroup killed and made anew.
		p := podtest.Run(t, 1, `
apps:
- <<: *app
  name: a
  onFailure: restart
  maxRestarts: 1
  resources: {limits: {memory: 64Mi, cpu: 500m, pids: 77}, requests: {memory: 32Mi, cpu: 250m}}
  command: [sh, -c, 'cd /sys/fs/cgroup; cat `+files+`; for f in `+files+`; do echo 9999 2>/dev/null >$f && echo raised $f; done; sleep 999 & exit 1']`, engine)
		if strings.Contains(p.Stderr(), "warning: resources.requests.memory has no effect") {
			want = strings.Replace(want, "33554432", "9223372036854771712", 1)
		}
		p.Equal(p.Stdout(), want+want)
	})
}

func TestCgroupOOMIsToldFromSIGKILL(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 137, `
backoff: {initialSeconds: 0}
apps:
- {<<: *app, name: hog, resources: {limits: {memory: 32Mi}}, onFailure: restart, maxRestarts: 4, command: [payload, eat, "200"]}
- {<<: *app, name: shot, resources: {limits: {memory: 32Mi}}, command: [sh, -c, 'kill -9 $$$$']}`)
	for _, e := range p.Events("exited") {
		p.Equal(fmt.Sprint(e.Reason, *e.ExitCode), map[string]string{"hog": "OOMKilled137", "shot": "Error137"}[e.App])
	}
	p.Contains(p.Read("termination-log"), "5 runs: out of memory (limit 32Mi)")
}

func TestCgroupPodLimitsBindAllAppsButNotPid1(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 137, `
resources: {limits: {memory: 32Mi, pids: 16}}
apps:
- {<<: *app, name: forker, role: init, command: [sh, -c, '(while :; do sleep 999 & echo x >>/v/forks; done) 2>/dev/null; exit 0']}
- {<<: *app, name: hog, command: [payload, eat, "200"]}`)
	p.Equal(p.Read("v/forks"), strings.Repeat("x\n", 14))
	p.Contains(p.Stderr(), "out of memory (the pod's limit is 32Mi)")
}

// appsPidsLimit is the pids limit that all of a running pod's apps share.
func appsPidsLimit(p *podtest.Pod) (limit string) {
	for _, dir := range p.Cgroups() {
		text, _ := os.ReadFile(filepath.Join(dir, "apps", "pids.max"))
		limit += strings.TrimSpace(string(text))
	}
	return limit
}

func TestCgroupPodHasADefaultPidsLimit(t *testing.T) {
	kernelTasks := math.MaxInt
	for _, setting := range []string{"pid_max", "threads-max"} {
		text, _ := os.ReadFile("/proc/sys/kernel/" + setting)
		n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		kernelTasks = min(kernelTasks, n)
	}
	bothEngines(t, func(t *testing.T, engine string) {
		for resources, want := range map[string]int{
			"":                         kernelTasks * 15 / 100,
			"{limits: {memory: 64Mi}}": kernelTasks * 15 / 100,
			fmt.Sprintf("{limits: {pids: %d}}", kernelTasks/5): kernelTasks / 5,
		} {
			p := podtest.Start(t, "resources: "+cmp.Or(resources, "{}")+`
apps: [{<<: *app, name: a, command: [sh, -c, 'touch /v/up; exec sleep 999']}]`, engine)
			p.AwaitFile("v/up")
			p.Equal(appsPidsLimit(p), strconv.Itoa(want))
			p.Contains(procFile(processes(p, "a")[0], "cgroup"), "/apps/app-a\n")
			p.Stop(143)
		}
	})
}

func TestCgroupPodRunsWithoutThePidsController(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [echo, ran]}]`)
	hide := "umount /sys/fs/cgroup/pids"
	if onlyCgroupV2() {
		// A container's view: the root of the mount is a cgroup with processes.
		hide = `mount --bind /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup) /sys/fs/cgroup`
	}
	p.Wrap(`exec unshare -m sh -c '` + hide + ` && exec "$@"' sh "$@"`)
	p.Equal(p.Start().Ends(0).Stdout(), "ran\n")
}

// underLimit starts podinit below a new cgroup, itself below this test's, that has one setting.
func underLimit(t *testing.T, p *podtest.Pod, controller, v1Setting, v2Setting string) {
	p.Wrap(limitedCgroup(t, p, controller, v1Setting, v2Setting) + ` && echo $$ >$d/leaf/cgroup.procs && exec "$@"`)
}

// inCallersCgroup starts podinit from a shell that is in such a cgroup.
func inCallersCgroup(t *testing.T, p *podtest.Pod, controller, v1Setting, v2Setting string) {
	p.Wrap(limitedCgroup(t, p, controller, v1Setting, v2Setting) + ` && echo $$ >$d/cgroup.procs && "$@"; exit $?`)
}

// limitedCgroup returns a script that makes the cgroup $d, with a child named leaf.
func limitedCgroup(t *testing.T, p *podtest.Pod, controller, v1Setting, v2Setting string) string {
	own := `$(sed -En 's/^[0-9]+:([^:]*,)?` + controller + `(,[^:]*)?://p' /proc/self/cgroup)`
	script := `d=/sys/fs/cgroup/` + controller + own + `/` + p.Name + `
		mkdir $d $d/leaf && echo ` + v1Setting
	if onlyCgroupV2() {
		// This test's own cgroup has processes, so it cannot have children with limits.
		script = `up=/sys/fs/cgroup$(dirname $(cut -d: -f3 /proc/self/cgroup)); d=$up/` + p.Name + `
			for c in /sys/fs/cgroup $up; do echo +` + controller + ` >$c/cgroup.subtree_control; done
			mkdir $d $d/leaf && echo ` + v2Setting
	}
	t.Cleanup(func() {
		dir := strings.TrimSpace(p.Read("limited"))
		p.Must(os.Remove(dir+"/leaf"), os.Remove(dir))
	})
	return script + ` && echo $d >limited`
}

// Each pod is started from a cgroup that has limits, and a shell in it, so on v2 the pod cannot be below it.
func TestCgroupCallersLimitsBindItsPods(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: hog, command: [payload, eat, "200"]}]`)
	inCallersCgroup(t, p, "memory", "67108864 >$d/memory.limit_in_bytes", "64M >$d/memory.max")
	p.Start().Ends(137).Contains(p.Stderr(), "out of memory")

	p = podtest.New(t, `apps: [{<<: *app, name: a, command: ["true"]}]`)
	inCallersCgroup(t, p, "pids", "30 >$d/pids.max", "30 >$d/pids.max")
	p.Start().Ends(125).Contains(p.Stderr(), "this pod needs at least 35")

	p = podtest.New(t, `apps: [{<<: *app, name: a, command: [sh, -c, 'touch /v/up; exec sleep 999']}]`)
	inCallersCgroup(t, p, "cpu", "90000 >$d/cpu.cfs_quota_us", "90000 >$d/cpu.max")
	p.Start().AwaitFile("v/up")
	var quotas string
	var parents []string
	for _, dir := range p.Cgroups() {
		parents = append(parents, filepath.Dir(dir))
		for _, file := range []string{"cpu.cfs_quota_us", "cpu.max"} {
			text, _ := os.ReadFile(filepath.Join(filepath.Dir(dir), file))
			quotas += string(text)
		}
	}
	p.Contains(quotas, "90000")
	p.Do(0, "stop")
	p.Ends(143)
	if _, err := os.Stat(parents[0]); onlyCgroupV2() && err == nil {
		p.Fatalf("%s is left", parents[0])
	}
}

func TestCgroupPidsLimitAboveThePodLeavesPid1Room(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
backoff: {initialSeconds: 0}
apps:
- {<<: *app, name: hog, role: sidecar, command: [sh, -c, '(while :; do sleep 999 & done) 2>/dev/null; : >/v/full; exec sleep 999'], startupProbe: {tcpSocket: {port: 1}, failureThreshold: 99}}
- {<<: *app, name: b, command: ["true"]}`)
	underLimit(t, p, "pids", "100 >$d/pids.max", "100 >$d/pids.max")
	p.Start().AwaitFile("v/full")
	for range 10 {
		_ = p.Command("exec", "hog", "--", "true").Run()
		p.Do(0, "status")
	}
	if count := len(processes(p, "hog")); count < 40 || count > 70 {
		p.Fatalf("the app has %d processes", count)
	}
	p.Stop(143)

	p = podtest.New(t, `apps: [{<<: *app, name: a, command: ["true"]}]`)
	underLimit(t, p, "pids", "30 >$d/pids.max", "30 >$d/pids.max")
	p.Start().Ends(125).Contains(p.Stderr(), "this pod needs at least 35")
}

func TestCgroupCPULimitAboveAnAncestors(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: ["true"], resources: {limits: {cpu: 4}}}]`)
	underLimit(t, p, "cpu", "200000 >$d/cpu.cfs_quota_us", "200000 >$d/cpu.max")
	p.Start().Ends(0)
}

func TestCgroupForkBombIsCleanedUp(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 1, `
apps:
- <<: *app
  name: bomb
  onFailure: restart
  maxRestarts: 2
  resources: {limits: {pids: 64}}
  command: [sh, -c, 'f() { while :; do (f &); done; }; (f &) 2>/dev/null; read -t 0.3 x </dev/ptmx; exit 1']`)
	p.Equal(fmt.Sprint(p.App("bomb").RestartCount), "2")
}

func TestCgroupDevicesAreRestricted(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		// 1:11 is the kernel's log, which is only opened here.
		p := podtest.Run(t, 0, `
x-try: &try [sh, -c, 'mknod /dev/k c 1 11; head -c1 /dev/zero | wc -c; (: >/dev/k) 2>/dev/null && echo opened || echo refused']
apps:
- {<<: *app, name: plain, command: *try}
- {<<: *app, name: privileged, command: *try, securityContext: {privileged: true}}`, engine)
		p.Equal(linesOf(p.Stdout(), "plain")+linesOf(p.Stdout(), "privileged"), "1\nrefused\n1\nopened\n")
	})
}

func TestCgroupAppsDoNotInheritPid1sOOMScore(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(
			t,
			`apps: [{<<: *app, name: a, command: [sh, -c, 'cat /proc/self/oom_score_adj >/v/score; touch /v/up; exec sleep 999']}]`,
			engine,
		)
		p.Wrap(
			`echo 100 >/proc/self/oom_score_adj; (echo -1 >/proc/self/oom_score_adj) 2>/dev/null && touch may-lower; exec "$@"`,
		)
		p.Start().AwaitFile("v/up")
		p.Equal(
			p.Read("v/score")+procFile(p.Init(), "oom_score_adj"),
			"100\n"+map[bool]string{true: "-999\n", false: "100\n"}[p.Exists("may-lower")],
		)
	})
}

func TestCgroupLimitWithoutItsControllerIsRefused(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: ["true"], resources: {limits: {memory: 64Mi}}}]`)
	hide := "umount /sys/fs/cgroup/memory"
	if onlyCgroupV2() {
		// A container's view: the root of the mount is a cgroup with processes.
		hide = `mount --bind /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup) /sys/fs/cgroup && mount -o remount,bind,ro /sys/fs/cgroup`
	}
	p.Wrap(`exec unshare -m sh -c '` + hide + ` && exec "$@"' sh "$@"`)
	p.Start().
		Ends(125).
		Contains(p.Stderr(), `app "a": resources.limits.memory cannot be enforced: the memory cgroup controller is not available`)
}

func TestCgroupV1AloneStillCleansUp(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
apps:
- <<: *app
  name: a
  onFailure: restart
  maxRestarts: 3
  command: [sh, -c, 'ps -o args | grep -c "^sleep"; for i in 1 2 3; do setsid sleep 999 & done; sleep 0.1; exit 1']`)
	// On a v2 machine there is nothing to take away, and this tests v2.
	p.Wrap(`exec unshare -m sh -c 'umount /sys/fs/cgroup/unified 2>/dev/null; exec "$@"' sh "$@"`)
	p.Equal(p.Start().Ends(1).Stdout(), "0\n0\n0\n0\n")
}
