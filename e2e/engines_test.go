package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// survey prints all that an engine decides about a process.
const survey = `
grep -E '^(Umask|Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp|Seccomp_filters|SigBlk|SigIgn):' /proc/self/status
cat /proc/self/limits /proc/self/oom_score_adj /proc/self/timerslack_ns /proc/self/cgroup
env | sort; pwd; ls /proc/self/fd
awk '{for (i = 7; $i != "-"; i++); print "mount", $5, $6, $(i+1)}' /proc/self/mountinfo | sort
stat -c '%N %A %u:%g %t,%T' / /dev/* /dev/pts/*
cd /sys/fs/cgroup
grep . memory/memory.*limit_in_bytes cpu/cpu.shares cpu/cpu.cfs_*_us pids/pids.max memory.max memory.low memory.swap.max memory.oom.group cpu.max cpu.weight pids.max 2>/dev/null
sort devices/devices.list 2>/dev/null
payload syscalls
`

// alike drops the ways in which the engines differ. Only the fast one makes file
// masks read-only; on a v1 host it also shows the unified hierarchy, and makes
// the tmpfs above it read-only.
func alike(text string) string {
	text = regexp.MustCompile(`(?m)^(mount /(?:proc|etc)/\S+) r[ow],nosuid tmpfs$`).ReplaceAllStringFunc(text,
		func(line string) string {
			if strings.Contains(line, "/etc/host") || strings.Contains(line, "/etc/resolv") {
				return line
			}
			return strings.Replace(line, " rw,", " ro,", 1)
		})
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return strings.HasPrefix(line, "mount /sys/fs/cgroup/unified ") || strings.HasPrefix(line,
			"mount /sys/fs/cgroup ") && strings.HasSuffix(line, " tmpfs")
	}), "\n")
}

const customProfile = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
	{"names": ["getpriority"], "action": "SCMP_ACT_ERRNO", "errnoRet": 77, "args": [{"index": 0, "value": 4294967296, "op": "SCMP_CMP_GE"}]},
	{"names": ["unshare", "no_such_call"], "action": "SCMP_ACT_ERRNO"}]}`

func TestCgroupEnginesAgree(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ pod, app, expect string }{
		"default": {"", "", "unshare 1\nclone3 38\nclone-namespace 1\nkeyctl 1\n"},
		"user": {
			"securityContext: {runAsUser: 101, supplementalGroups: [9], fsGroup: 10}",
			"securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}, workingDir: /tmp",
			"NoNewPrivs:\t1",
		},
		"limits": {
			"shareProcessNamespace: false",
			"resources: {limits: {memory: 96Mi, cpu: 1500m, pids: 99}, requests: {memory: 8Mi}}, rlimits: {nofile: 333, core: 0}", "pids.max:99",
		},
		"capabilities": {
			"", "securityContext: {capabilities: {add: [SYS_ADMIN, SYS_PTRACE], drop: [NET_RAW]}}",
			"unshare 0\nclone3 22\n",
		},
		"ambient": {
			"", "securityContext: {runAsUser: 101, ambientCapabilities: [NET_RAW], maskedPaths: [/etc/group], readonlyPaths: [/tmp]}, oomScoreAdj: 500", "CapAmb:\t0000000000002000",
		},
		"own profile": {
			"", "securityContext: {seccompProfile: {type: Localhost, localhostProfile: profile.json}}",
			"getpriority 0\ngetpriority-high 77\nunshare 1\n",
		},
		"privileged": {"hostNetwork: true", "securityContext: {privileged: true}", "Seccomp:\t0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seen []string
			var p *podtest.Pod
			for _, engine := range []string{"fast", "libcontainer"} {
				p = podtest.New(
					t,
					fmt.Sprintf(
						"hostname: same\nresources: {requests: {cpu: 1}}\n%s\napps: [{<<: *app, name: a, command: [sh, /v/survey], %s}]",
						c.pod,
						c.app,
					),
					"--engine",
					engine,
				)
				p.Write("v/survey", survey)
				p.Write("profile.json", customProfile)
				p.Start().Ends(0).Contains(p.Stdout(), c.expect)
				seen = append(seen, alike(p.Stdout()))
			}
			p.Equal(seen[0], seen[1])
		})
	}
}

func TestHooksAndProbesAreConfinedLikeTheirApp(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		for _, shared := range []bool{true, false} {
			p := podtest.New(t, fmt.Sprintf(`
shareProcessNamespace: %t
apps:
- <<: *app
  name: a
  securityContext: {runAsUser: 101, capabilities: {drop: [KILL]}}
  resources: {limits: {memory: 96Mi}}
  rlimits: {nofile: 333}
  workingDir: /tmp
  command: [sh, -c, 'sh /v/look app; until [ -e /v/probe.ns ]; do sleep 0.05; done']
  startupProbe: {exec: {command: [sh, -c, 'sh /v/look probe; true']}, timeoutSeconds: 60}
  lifecycle:
    preStart: {exec: {command: [sh, -c, 'sh /v/look preStart; true']}}
    postStart: {exec: {command: [sh, -c, 'sh /v/look postStart; true']}}
    postStop: {exec: {command: [sh, -c, 'sh /v/look postStop; true']}}`, shared), engine)
			p.Write("v/survey", survey)
			p.Write(
				"v/look",
				// Only a postStop hook is told how the run has ended.
				`unset PODINIT_EXIT_CODE PODINIT_EXIT_REASON PODINIT_EXIT_SIGNAL
				sh /v/survey >/v/$1 2>&1; for n in /proc/self/ns/*; do readlink $n; done >/v/$1.tmp; mv /v/$1.tmp /v/$1.ns`,
			)
			p.Start().Ends(0).Contains(p.Read("v/app"), "Seccomp:\t2")
			for _, other := range []string{"probe", "postStart", "preStart", "postStop"} {
				p.Equal(p.Read("v/"+other), p.Read("v/app"))
			}
			p.Equal(p.Read("v/probe.ns")+p.Read("v/postStart.ns"), p.Read("v/app.ns")+p.Read("v/app.ns"))
		}
	})
}
