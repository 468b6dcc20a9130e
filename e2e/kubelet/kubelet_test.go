package kubelet_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v4"

	"podinit/e2e/kubelet"
	"podinit/internal/podtest"
)

const (
	podsDir   = "testdata/pods"
	recordDir = "testdata/record"
	// The pods mostly sleep, so more of them run at once than -parallel would allow.
	atOnce = 8
)

func TestPodsBehaveAsUnderTheKubelet(t *testing.T) {
	t.Parallel()
	podtest.Files(t)
	images, root := writeImages(t, t.TempDir()), t.TempDir()
	slots := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	for _, name := range slices.DeleteFunc(names(t, podsDir), kubelet.NeedsMachine) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) {
				pod := run(t, name, images, root)
				if cause, refused := refusals[name]; refused {
					checkRefusal(pod, cause)
					return
				}
				check(t, name, ending{pod.Wait(), pod.Read("result"), pod.Stdout(), pod.Stderr()})
			})
		})
	}
	running.Wait()
}

func TestEveryPodIsRecorded(t *testing.T) {
	if pods, records := names(t, podsDir), names(t, recordDir); !slices.Equal(pods, records) {
		t.Errorf("run make record-kubelet: the pods are\n%q\nbut the records are\n%q", pods, records)
	}
}

func names(t *testing.T, dir string) []string {
	t.Helper()
	found, err := kubelet.Names(dir)
	if err != nil || len(found) == 0 {
		t.Fatalf("nothing in %s: %v", dir, err)
	}
	return found
}

func readRecord(t *testing.T, name string) (recorded kubelet.Outcome) {
	t.Helper()
	text, err := os.ReadFile(kubelet.File(recordDir, name))
	if err == nil {
		err = yaml.Unmarshal(text, &recorded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return recorded
}

func writeImages(t *testing.T, dir string) map[string]string {
	t.Helper()
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		t.Fatal(err)
	}
	archives, err := kubelet.WriteImages(dir, busybox)
	if err != nil {
		t.Fatal(err)
	}
	return archives
}

// run runs a pod to its end on a private copy of the kubelet's host, and stops it if it asks.
func run(t *testing.T, name string, images map[string]string, root string) *podtest.Pod {
	t.Helper()
	pod := podtest.New(t, "")
	here, err := os.Getwd()
	pod.Must(err)
	file := filepath.Join(here, kubelet.File(podsDir, name))
	manifest, err := os.ReadFile(file)
	pod.Must(err)
	pod.Cmd.Args = []string{podtest.Binary(t), "run", file, "--root", root, "--result", "result", "--log-format", "json", "--quiet"}
	for reference, archive := range images {
		if strings.Contains(string(manifest), reference) {
			pod.Cmd.Args = append(pod.Cmd.Args, "--image", reference+"="+archive)
		}
	}
	pod.Cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS}
	pod.Cmd.Env = append(os.Environ(), "HOST_SCRIPT="+filepath.Join(here, "testdata/host.sh"))
	pod.Wrap(`sh "$HOST_SCRIPT" && exec "$@"`)
	pod.Start()
	if strings.Contains(string(manifest), kubelet.StopRequest) {
		pod.Await("the request to stop", func() bool { return strings.Contains(pod.Stdout(), kubelet.StopRequest) })
		pod.Signal(syscall.SIGTERM)
	}
	pod.Wait()
	return pod
}

// An ending is all that one `podinit run` left.
type ending struct {
	code                   int
	result, stdout, stderr string
}

// check holds the ending of a pod to its record.
func check(t *testing.T, name string, end ending) {
	t.Helper()
	recorded, outcome := readRecord(t, name), outcomeOf(t, end)
	for _, problem := range compare(recorded, outcome, keptFor(t, name, recorded)) {
		t.Error(problem)
	}
	if (end.code == 0) != (outcome.Phase == "Succeeded") {
		t.Errorf("podinit's exit code is %d, but its phase is %s", end.code, outcome.Phase)
	}
}

func outcomeOf(t *testing.T, end ending) kubelet.Outcome {
	t.Helper()
	var result kubelet.Pod
	if err := json.Unmarshal([]byte(end.result), &result); err != nil || len(result.Status.ContainerStatuses) == 0 {
		t.Fatalf("exit code %d, and no status of any container\n%s", end.code, end.stderr)
	}
	var output []kubelet.Line
	for stream, text := range map[string]string{"stdout": end.stdout, "stderr": end.stderr} {
		for encoded := range strings.Lines(text) {
			var line kubelet.Line
			// Any other line is podinit's own, and an app's line that went astray is missed in the comparison.
			if json.Unmarshal([]byte(encoded), &line) == nil && line.Stream == stream {
				output = append(output, line)
			}
		}
	}
	return result.Outcome(output)
}

func checkRefusal(pod *podtest.Pod, cause string) {
	if code := pod.Wait(); code != 125 || pod.Stdout() != "" {
		pod.Fatalf("exit code %d, want 125 and no output", code)
	}
	pod.Contains(pod.Stderr(), cause)
}
