package kubelet_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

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
		"message-from-long-logs", "oom-killed", "probe-http-redirect", "probe-liveness-exec",
		"probe-liveness-threshold", "probe-liveness-timeout", "probe-startup-fails", "restart-never",
		"restart-per-container", "restart-rules", "security-capabilities", "sidecar-pre-stop", "start-bad-format",
		"start-error", "volume-config-map", "volume-downward", "volume-host-path", "volume-read-only", "volume-secret",
	},
	"InitFailed": {
		"init-fails", "sidecar-with-failed-init", "start-error-in-init",
	},
	"Stopped": {
		"hook-not-expanded", "hook-pre-stop", "hook-pre-stop-http", "hook-pre-stop-overruns", "hook-pre-stop-sleep",
		"init-under-always", "probe-ends-with-stop", "restart-always", "stop-during-init", "stop-first-process-only",
		"stop-grace-expires", "stop-graceful", "stop-in-back-off", "stop-shared-pids", "stop-sidecar-last",
		"stop-signal-of-image",
	},
}

func keptFor(name string) facts {
	kept := facts{}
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
	slices.Sort(documented)
	slices.Sort(listed)
	if !slices.Equal(documented, listed) {
		t.Errorf("the docs name\n%q\nbut the test lists\n%q", documented, listed)
	}
}
