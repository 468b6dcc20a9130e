package workload

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"podinit/internal/podtest"
)

// template has one container that runs script, with the test's directory v at /v.
func template(script, podFields, appFields string) string {
	return fmt.Sprintf(`template:
    metadata: {labels: {app: a}}
    spec: {volumes: [{name: v, hostPath: {path: v}}], %s
      containers: [{name: main, rootfs: fs, volumeMounts: [{name: v, mountPath: /v}], command: [sh, -c, %q], %s}]}
`, podFields, strings.ReplaceAll(script, "IDLE", "while :; do sleep 0.05; done"), appFields)
}

func deployment(spec, template string) string {
	return "apiVersion: apps/v1\nkind: Deployment\nspec:\n  selector: {matchLabels: {app: a}}\n  " +
		strings.ReplaceAll(spec, "; ", "\n  ") + "\n  " + template
}

func job(spec, template string) string {
	return "apiVersion: batch/v1\nkind: Job\nspec:\n  " + strings.ReplaceAll(spec, "; ", "\n  ") + "\n  " + template
}

const (
	never = "restartPolicy: Never,"
	// idler is ready only once it would take SIGTERM.
	idler       = `trap 'exit 0' TERM; touch /ready; IDLE`
	readyByFile = "readinessProbe: {exec: {command: [test, -e, /ready]}, periodSeconds: 0.05}"
)

// A subject is one workload, under a state root of its own.
type subject struct{ *podtest.Pod }

// newSubject checks, when the test ends, that removing the workload leaves nothing.
func newSubject(t *testing.T, manifest string, flags ...string) subject {
	t.Parallel()
	return newSerialSubject(t, manifest, flags...)
}

// newSerialSubject is newSubject for a test that does not run in parallel with others.
func newSerialSubject(t *testing.T, manifest string, flags ...string) subject {
	s := subject{podtest.New(t, manifest, flags...)}
	t.Cleanup(func() {
		s.Write("v/go", "")
		_ = s.Command("rm", "--force", s.Name).Run()
		s.Do(0, "gc")
		workloads, _ := filepath.Glob(s.Path("state/workloads/*"))
		if left := append(s.Remains(), workloads...); len(left) > 0 {
			inside, _ := filepath.Glob(left[0] + "/*")
			t.Errorf("left behind: %q, of which the first holds %q", left, inside)
		}
	})
	return s
}

func (s subject) apply(code int, manifest string, flags ...string) string {
	s.Write("pod.yaml", manifest)
	return s.Do(code, append([]string{"apply", "pod.yaml", "--name", s.Name}, flags...)...)
}

// strictly refuses any field that Kubernetes' own type lacks.
func strictly[T any](s subject, text string) (object T) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	s.Must(decoder.Decode(&object))
	return object
}

func (s subject) deployment() appsv1.DeploymentStatus {
	return strictly[appsv1.Deployment](s, s.Do(0, "status", s.Name, "-o", "json")).Status
}

func (s subject) job() batchv1.JobStatus {
	return strictly[batchv1.Job](s, s.Do(0, "status", s.Name, "-o", "json")).Status
}

// tally is the gist of a Job's status.
func tally(status batchv1.JobStatus) string {
	last := status.Conditions[len(status.Conditions)-1]
	return fmt.Sprintf("%s %s: %d succeeded [%s], %d failed", last.Type, last.Reason, status.Succeeded,
		status.CompletedIndexes, status.Failed)
}

func (s subject) result() string { return tally(strictly[batchv1.Job](s, s.Read("result")).Status) }

// processes finds those whose command line starts so, and that are no longer half-forked.
func processes(words ...string) map[string]int {
	found := map[string]int{}
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		text, _ := os.ReadFile(name)
		rest, matches := strings.CutPrefix(string(text), strings.Join(words, "\x00"))
		if !matches {
			continue
		}
		if threads, _ := os.ReadDir(filepath.Dir(name) + "/task"); len(threads) > 1 {
			found[words[len(words)-1]+strings.TrimSuffix(rest, "\x00")],
				_ = strconv.Atoi(filepath.Base(filepath.Dir(name)))
		}
	}
	return found
}

// inits gives the PID 1 of each of the workload's pods.
func (s subject) inits() map[string]int { return processes("podinit", "pod", s.Name+"-") }

func (s subject) lines(name string) int { return strings.Count(s.Read(name), "\n") }

func (s subject) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.Must(listener.Close())
	return listener.Addr().String()
}

func get(client *http.Client, address string) (string, error) {
	response, err := client.Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d", response.StatusCode)
	}
	return string(body), err
}

func (s subject) fetch(address string) string {
	body, err := get(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, address)
	s.Must(err)
	return body
}
