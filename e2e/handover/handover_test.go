package handover

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

// podWithImage draws one warning under --lenient, and has an image that must be unpacked.
const podWithImage = `
apiVersion: v1
kind: Pod
spec:
  restartPolicy: Never
  volumes: [{name: bin, hostPath: {path: fs/bin}}]
  containers:
  - {name: a, image: app, command: [sh, -c, 'cat /word'], volumeMounts: [{name: bin, mountPath: /bin}], colour: red}
`

const job = `
apiVersion: batch/v1
kind: Job
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: a, rootfs: fs, command: [echo, done]}]}
`

func coreAlone(t *testing.T) string { return filepath.Join(podtest.Files(t), "podinit-core") }

// piped has the pod's manifest come on stdin, and with rules has the operator's file come from another pipe.
func piped(p *podtest.Pod, rules string) *podtest.Pod {
	p.Cmd.Args[slices.Index(p.Cmd.Args, "pod.yaml")] = "-"
	p.Cmd.Stdin = strings.NewReader(p.Read("pod.yaml"))
	if rules == "" {
		return p
	}
	read, write, err := os.Pipe()
	p.Must(err)
	_, err = write.WriteString(rules)
	p.Must(err, write.Close())
	p.Cmd.ExtraFiles = []*os.File{read}
	p.Cmd.Args = append(p.Cmd.Args, "--config", "/dev/fd/3")
	return p
}

func newPodWithImage(t *testing.T) *podtest.Pod {
	p := podtest.New(t, podWithImage, "--lenient", "--image", "app=oci:layout")
	imagetest.Tags{"app": imagetest.Of(imagetest.Tar("word=unpacked"))}.Layout().Write(p.Path("layout"))
	return p
}

func TestAPipedManifestOutlastsTheHandOver(t *testing.T) {
	t.Parallel()
	p := piped(newPodWithImage(t), "").Start().Ends(0)
	p.Equal(p.Stdout(), "unpacked")
	if count := strings.Count(p.Stderr(), "colour"); count != 1 {
		p.Fatalf("the manifest's warning was printed %d times", count)
	}
}

func TestPipedRulesOutlastTheHandOver(t *testing.T) {
	t.Parallel()
	p := piped(newPodWithImage(t), "maskedPaths: [/word]").Start().Ends(0)
	p.Equal(p.Stdout(), "")

	p = podtest.New(t, job)
	p.Cmd = p.Command("validate", "pod.yaml")
	out, _ := piped(p, "allow: {hostPaths: false}").Cmd.CombinedOutput()
	p.Contains(string(out), "stdin:", "forbidden by the operator's allow.hostPaths")
}

func TestAPipedWorkloadRuns(t *testing.T) {
	t.Parallel()
	p := piped(podtest.New(t, job), "").Start().Ends(0)
	p.Contains(p.Stdout(), "done\n")
}

// Without root, podinit is executed once more, to enter a user namespace.
func TestHandOversOfAUser(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Equipped,
		"TestAPipedManifestOutlastsTheHandOver", "TestPipedRulesOutlastTheHandOver", "TestAPipedWorkloadRuns",
		"TestTheCoreAloneLeavesWorkloadsAlone")
}

func TestTheCoreAloneRunsAndOperatesAPod(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sh, -c, 'echo up; touch /v/up; IDLE']}]`)
	p.Use(coreAlone(t)).Start().AwaitFile("v/up")
	p.Do(0, "validate", "pod.yaml")
	p.Do(0, "wait", "--for", "ready")
	p.Contains(p.Do(0, "ps"), p.Name, "Running")
	p.Contains(p.Do(0, "status"), "running for")
	p.Equal(p.Do(0, "exec", "a", "--", "echo", "inside"), "inside\n")
	p.Await("the app's output", func() bool { return p.Do(0, "logs") == "up\n" })
	p.Equal(p.Do(0, "image", "ls", "-q"), "")
	p.Do(0, "stop")
	p.Ends(143)
}

func TestTheCoreAloneNamesWhatItLacks(t *testing.T) {
	t.Parallel()
	p := newPodWithImage(t).Use(coreAlone(t)).Start().Ends(125)
	p.Contains(p.Stderr(), "pulling or unpacking an image needs the full podinit")
	p.Contains(p.Read("result"), "needs the full podinit")
	p.Write("job.yaml", job)
	p.Write("grpc.yaml", "apps: [{name: a, command: [sleep, '9'], readinessProbe: {grpc: {port: 1}}}]")
	for commandLine, need := range map[string]string{
		"run job.yaml":                   "a workload",
		"validate job.yaml":              "a workload",
		"apply job.yaml":                 "an application",
		"scale web 2":                    "a workload",
		"rollout status web":             "a workload",
		"image pull app":                 "pulling an image",
		"image import layout":            "importing an image",
		"initramfs pod.yaml --out x":     "making an initramfs",
		"plan pod.yaml":                  "`podinit plan`",
		"simulate pod.yaml":              "`podinit simulate`",
		"schema":                         "`podinit schema`",
		"run --isolation none grpc.yaml": "probe",
	} {
		said := p.Do(125, strings.Fields(commandLine)...)
		p.Contains(said, need+" needs the full podinit: this file is the core alone")
	}
}

func TestTheCoreAloneDescribesEveryCommand(t *testing.T) {
	t.Parallel()
	whole, core := podtest.New(t, ""), podtest.New(t, "").Use(coreAlone(t))
	commands := core.Do(0, "__complete", "")
	core.Contains(commands, "apply\n", "initramfs\n", "simulate\n")
	core.Equal(commands, whole.Do(0, "__complete", ""))
	for command := range strings.FieldsSeq(commands) {
		core.Equal(core.Do(0, "help", command), whole.Do(0, "help", command))
	}
}

// The core must not act on half a picture, and yet must run a pod that has nothing to do with the workload.
func TestTheCoreAloneLeavesWorkloadsAlone(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, job)
	p.Do(0, "apply", "--wait", "--name", "batch", "pod.yaml")
	p.Do(0, "wait", "batch")
	p.Write("lone.yaml", "apps: [{name: a, rootfs: fs, command: [echo, lone]}]")
	p.Use(coreAlone(t))
	for _, commandLine := range []string{
		"ps", "gc", "status", "status batch", "logs job/batch", "logs -p batch", "rm batch", "image prune",
		"run lone.yaml --name batch", "run lone.yaml --result result",
	} {
		p.Contains(p.Do(125, strings.Fields(commandLine)...), "a workload needs the full podinit")
	}
	p.Contains(p.Do(0, "run", "lone.yaml", "--name", "lone", "--termination-log", ""), "lone\n")
	p.Contains(p.Do(0, "why", "lone"), "pod lone")
	p.Use(podtest.Binary(t)).Contains(p.Do(0, "gc"), "batch\n", "lone\n")
}
