package everyday

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// A host is a state root, and a folder of manifests.
type host struct{ *podtest.Pod }

// newHost removes all that the test has left running when it ends.
func newHost(t *testing.T) host {
	t.Parallel()
	h := host{podtest.New(t, "")}
	t.Cleanup(func() {
		for _, kind := range []string{"Deployment", "StatefulSet", "Pod"} {
			for _, item := range decode[list](h, "ps").Items {
				if item.Kind == kind {
					_ = h.Command("rm", "--force", "-n", item.Metadata.Namespace, item.Metadata.Name).Run()
				}
			}
		}
		h.Do(0, "gc")
		h.Equal(h.out("ps", "-q"), "")
		// Without root, the test could not delete the files of other ids.
		if claims := strings.Fields(h.out("volume", "ls", "-q")); len(claims) > 0 {
			h.Do(0, append([]string{"volume", "rm"}, claims...)...)
		}
	})
	return h
}

type list struct {
	Items []struct {
		Kind     string
		Metadata struct{ Name, Namespace string }
		Status   struct{ Phase string }
	}
}

// idle is a command that ends at once when it is stopped.
const idle = `trap 'exit 0' TERM; touch /tmp/ready; while :; do sleep 0.05; done`

const readyByFile = "readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, periodSeconds: 0.05}"

// pod is a native manifest whose one app, main, runs the script and then idles.
func pod(podFields, appFields, script string) string {
	return fmt.Sprintf("{%s apps: [{name: main, rootfs: fs, command: [sh, -c, %q], %s, %s}]}",
		podFields, script+"\n"+idle, readyByFile, appFields)
}

// deployment is like pod.
func deployment(metadata string, replicas int, appFields, script string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {%s}
spec:
  replicas: %d
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec:
      containers: [{name: main, rootfs: fs, command: [sh, -c, %q], %s, %s}]
`, metadata, replicas, script+"\n"+idle, readyByFile, appFields)
}

// start runs a manifest detached, as NAME.yaml, until it is ready. It returns the name that podinit printed.
func (h host) start(name, manifest string, flags ...string) string {
	h.Write(name+".yaml", manifest)
	printed := strings.TrimSpace(h.out(append([]string{"run", "-d", name + ".yaml"}, flags...)...))
	h.Do(0, "wait", printed, "--for", "ready")
	return printed
}

// out runs a command that must succeed, and returns its stdout.
func (h host) out(args ...string) string { return h.pipe(0, "", args...) }

// pipe runs a command with that input. It returns the stdout of one that succeeds, and else its stderr.
func (h host) pipe(code int, input string, args ...string) string {
	var stdout, stderr bytes.Buffer
	cmd := h.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		h.Fatalf("podinit %q: %v, want exit code %d\n%s", args, err, code, &stderr)
	}
	if code != 0 {
		return stderr.String()
	}
	return stdout.String()
}

// sh runs a script in a target.
func (h host) sh(target, script string) string {
	return h.out("exec", target, "--", "sh", "-ec", script)
}

// refused runs a command that must fail with that message.
func (h host) refused(message string, args ...string) { h.Contains(h.Do(125, args...), message) }

func decode[T any](h host, args ...string) (value T) {
	h.Must(json.Unmarshal([]byte(h.out(append(args, "-o", "json")...)), &value))
	return value
}

// words joins the words of a text by single spaces, as a table's columns then are.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Equipped,
		"TestOneNameInTwoNamespaces", "TestCopyBothWays", "TestExecAsAnotherUser", "TestInspectAPod",
		"TestVolumeExportAndImport", "TestVolumeInUseStays", "TestDeviceWithoutPrivileges")
}
