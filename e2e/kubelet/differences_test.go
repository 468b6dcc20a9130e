package kubelet_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/e2e/kubelet"
	"podinit/internal/podtest"
)

// keptDifferences gives, by pod, what podinit reports where it differs from the
// kubelet on purpose. docs/reference/kubelet.md has the reasons.
var keptDifferences = map[string]facts{
	"security-seccomp-unset": {"main.stdout": "Seccomp:\t2\n"},
	"env-services":           {"main.stdout": ""},
	"image-user-group":       {"main.stdout": "3000\n"},
	"init-retried":           {"flaky.lastState": "terminated", "flaky.lastState.exitCode": "9", "flaky.lastState.reason": "Error"},
	"restart-rules-init":     {"init.lastState": "terminated", "init.lastState.exitCode": "75", "init.lastState.reason": "Error"},
	"volume-downward-layout": {"main.stdout": "/v/namespace\n"},
	"start-bad-format": {
		"main.state.exitCode": "128", "main.state.reason": "StartError", "main.state.message": anyWording, "main.stderr": "",
	},
}

// addedReasons lists the pods for whose end the kubelet gives no reason, by
// the reason that podinit gives, along with a message.
var addedReasons = map[string][]string{
	"AppFailed": {
		"exit-codes", "exit-signals", "hook-post-start-fails", "message-file", "message-from-logs",
		"message-from-long-logs", "node-oom-group", "oom-killed", "probe-http-redirect", "probe-liveness-exec",
		"probe-liveness-threshold", "probe-liveness-timeout", "probe-startup-fails", "restart-never",
		"restart-per-container", "restart-rules", "security-capabilities", "sidecar-pre-stop", "start-bad-format",
		"start-error", "volume-config-map", "volume-downward", "volume-host-path", "volume-read-only", "volume-secret",
	},
	"InitFailed": {
		"init-fails", "sidecar-with-failed-init", "start-error-in-init",
	},
	"Stopped": {
		"hook-not-expanded", "hook-pre-stop", "hook-pre-stop-http", "hook-pre-stop-overruns", "hook-pre-stop-sleep",
		"init-under-always", "probe-ends-with-stop", "probe-http-host", "restart-always", "stop-during-init",
		"stop-first-process-only", "stop-grace-expires", "stop-graceful", "stop-in-back-off", "stop-shared-pids",
		"stop-sidecar-last", "stop-signal-of-image",
	},
}

// A change is a regular expression for lines of the kubelet's stdout, and what podinit has in their place.
type change struct{ kubelet, podinit string }

// keptLines is keptDifferences for an output that differs only in some of its lines.
var keptLines = map[string][]change{
	"host-etc-files": {
		{`# Kubernetes-managed hosts file.\n`, ""},
		{`(search .*\n)(nameserver .*\n)`, "$2$1"},
	},
	"node-privileged": {{`the node's cgroup namespace`, "own cgroup namespace"}},
	"probe-http-host": {{`Accept-Encoding: gzip\n(Accept: .*\n)`, "${1}Connection: close\n"}},
	"node-mounts": {
		{`(/dev/shm|/dev/termination-log|/v/downward) tmpfs (r.),`, "$1 tmpfs $2,nosuid,nodev,"},
		{`(/v/memory|/v/sized) tmpfs rw,`, "$1 tmpfs rw,nodev,"},
		{`(/dev/termination-log .*)`, "$1 1024k"},
		{`(/v/downward .*) 196608k`, "$1"},
		{`(/etc/.* r.),relatime`, "$1,nosuid 16384k"},
		{`(/proc/.*) rw,nosuid 65536k`, "$1 ro,nosuid 16384k"},
		{`((/proc/.*|/sys/firmware) tmpfs ro,relatime)`, "$1 4k"},
	},
	"node-cgroup-best-effort":   {{`(pod )?cpu\..*\n`, ""}},
	"node-cgroup-burstable":     {{`pod cpu.weight:14`, "pod cpu.weight:45"}},
	"node-cgroup-pod-resources": {{`pod cpu.weight:12`, "pod cpu.weight:40"}},
	"node-cgroup-guaranteed": {
		{`pod cpu.weight:8`, "pod cpu.weight:29"},
		{`pod cpu.max:20000`, "pod cpu.max:max"},
		{`pod memory.max:67108864`, "pod memory.max:max"},
	},
}

func keptFor(t *testing.T, name string, recorded kubelet.Outcome) facts {
	t.Helper()
	kept, all := facts{}, factsOf(recorded)
	for _, c := range keptLines[name] {
		lines, found := regexp.MustCompile("(?m)^"+c.kubelet), false
		for key, text := range all {
			if strings.HasSuffix(key, ".stdout") && lines.MatchString(text) {
				found = true
				all[key] = lines.ReplaceAllString(text, c.podinit)
				kept[key] = all[key]
			}
		}
		if !found {
			t.Errorf("the record has no %q: take it out of keptLines", c.kubelet)
		}
	}
	maps.Copy(kept, keptDifferences[name])
	for reason, pods := range addedReasons {
		if slices.Contains(pods, name) {
			kept["reason"], kept["message"] = reason, anyWording
		}
	}
	return kept
}

// refusals are the pods that podinit refuses to start, each with a part of the
// message. The kubelet leaves those named stuck-* Pending.
var refusals = map[string]string{
	"process-stdin":              "stdin: is not supported",
	"stuck-host-path-missing":    "/var/opt/host/missing",
	"stuck-host-path-wrong-type": "/var/opt/host/dir",
	"stuck-missing-key":          "absent",
	"stuck-named-user":           "runAsNonRoot",
	"stuck-no-command":           "command",
	"stuck-run-as-root":          "runAsNonRoot",
}

func TestDocsNameExactlyThePodsThatDiffer(t *testing.T) {
	docs, err := os.ReadFile(podtest.Project(t, "docs/reference/kubelet.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(docs), "\n## Differences\n")
	section, _, _ = strings.Cut(section, "\n## ")
	documented := slices.DeleteFunc(names(t, podsDir), func(name string) bool { return !strings.Contains(section, "`"+name+"`") })
	listed := slices.AppendSeq(slices.Collect(maps.Keys(keptDifferences)), maps.Keys(refusals))
	listed = slices.AppendSeq(listed, maps.Keys(keptLines))
	slices.Sort(documented)
	slices.Sort(listed)
	if !slices.Equal(documented, listed) {
		t.Errorf("the docs name\n%q\nbut the test lists\n%q", documented, listed)
	}
}
