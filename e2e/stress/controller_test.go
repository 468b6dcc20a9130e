package stress

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// workload has pods that note their name in v/pods, and then run script.
func workload(kind, spec, restartPolicy, script string) string {
	return fmt.Sprintf(`apiVersion: %s/v1
kind: %s
spec: {%s, template: {metadata: {labels: {app: a}}, spec: {restartPolicy: %s, volumes: [{name: v, hostPath: {path: v}}],
  containers: [{name: main, rootfs: fs, volumeMounts: [{name: v, mountPath: /v}],
    env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], command: [sh, -c, %q]}]}}}
`, map[string]string{"Job": "batch", "Deployment": "apps"}[kind], kind, spec, restartPolicy, "echo $POD >>v/pods; "+script)
}

func deployment(revision int) string {
	return workload(
		"Deployment",
		"replicas: 3, selector: {matchLabels: {app: a}}",
		"Always",
		fmt.Sprint("exec sleep ", 1000+revision),
	)
}

func apply(p *podtest.Pod, manifest string, flags ...string) (out string, err error) {
	p.Write("pod.yaml", manifest)
	text, err := p.Command(append([]string{"apply", "pod.yaml", "--name", p.Name}, flags...)...).CombinedOutput()
	return string(text), err
}

func mustApply(p *podtest.Pod, manifest string, flags ...string) {
	if out, err := apply(p, manifest, flags...); err != nil {
		p.Fatalf("apply: %v\n%s", err, out)
	}
}

// killController strikes within span, while a command asks. A controller that its parent has just started is then
// still adopting.
func (t trial) killController(p *podtest.Pod, span time.Duration) {
	t.Helper()
	asker := p.Command("status", p.Name)
	p.Must(asker.Start())
	var found []int
	await(t.T, "a controller", func() bool { found = podinits("__controller"); return len(found) > 0 })
	t.pauseUpTo(span)
	p.Must(syscall.Kill(found[0], syscall.SIGKILL))
	_ = asker.Wait()
	await(t.T, "the controller's end", func() bool { return !slices.Contains(others(), found[0]) })
}

func (t trial) removeWorkload(p *podtest.Pod) {
	t.Helper()
	p.Do(0, "rm", "--force", p.Name)
	t.awaitEmptyCell()
	collect(p)
	left, _ := filepath.Glob(p.Path("state/workloads/*"))
	p.Equal(fmt.Sprint(left), "[]")
	names := slices.Sorted(strings.Lines(p.Read("v/pods")))
	p.Equal(strings.Join(names, ""), strings.Join(slices.Compact(slices.Clone(names)), ""))
}

// settle waits until that revision's three pods are all that there is.
func (t trial) settle(p *podtest.Pod, revision int) {
	t.Helper()
	p.Do(0, "rollout", "status", p.Name)
	t.awaitPodsOf(revision)
}

func (t trial) awaitPodsOf(revision int) {
	t.Helper()
	await(t.T, fmt.Sprint("just the pods of revision ", revision), func() bool {
		return len(podinits("pod")) == 3 && len(running("sleep", fmt.Sprint(1000+revision))) == 3 &&
			len(podinits("__controller")) == 1
	})
}

func TestFaultKillDeploymentController(t *testing.T) {
	inPod(t, func(t trial) {
		p, began := t.pod(""), time.Now()
		mustApply(p, deployment(0), "--wait", "--grace=1")
		span, revision := 2*time.Since(began), 0
		for kill := range load(100, 8) {
			if kill%2 == 0 {
				revision++
				mustApply(p, deployment(revision), "--grace=1")
			}
			t.killController(p, span)
			if kill%3 == 0 {
				p.KillNamespaces()
				p.Do(0, "resume")
				p.Do(0, "gc")
			}
			if kill%4 != 3 {
				continue
			}
			// With nothing to do, a successor keeps the very same pods.
			t.settle(p, revision)
			before := podinits("pod")
			t.killController(p, 1)
			t.settle(p, revision)
			p.Equal(fmt.Sprint(podinits("pod")), fmt.Sprint(before))
		}
		t.removeWorkload(p)
	})
}

// Each kill comes as one index ends. Every third fails once.
func TestFaultKillJobController(t *testing.T) {
	inPod(t, func(t trial) {
		kills := load(100, 9)
		p, began := t.pod(""), time.Now()
		mustApply(
			p,
			workload(
				"Job",
				fmt.Sprintf(
					"completions: %d, parallelism: 3, completionMode: Indexed, backoffLimitPerIndex: 1",
					kills+1,
				),
				"Never",
				`i=$JOB_COMPLETION_INDEX; until [ -e v/go$i ]; do sleep 0.02; done; [ $((i % 3)) != 0 ] || ! mkdir v/failed$i`,
			),
			"--max-backoff=0",
		)
		await(t.T, "the first pods", func() bool { return lines(p, "v/pods") == 3 })
		span := time.Since(began)
		for i := range kills {
			p.Write(fmt.Sprint("v/go", i), "")
			t.killController(p, span)
			if i%2 == 0 {
				p.KillNamespaces()
				p.Do(0, "gc")
				p.Do(0, "resume")
			}
			if alive := len(podinits("pod")); alive > 3 {
				p.Fatalf("%d pods are alive", alive)
			}
		}
		p.Write(fmt.Sprint("v/go", kills), "")
		p.Do(0, "wait", p.Name)
		var job struct {
			Status struct{ Succeeded, Failed int }
		}
		p.Must(json.Unmarshal([]byte(p.Do(0, "status", p.Name, "-o", "json")), &job))
		succeeded, failed := kills+1, kills/3+1
		p.Equal(
			fmt.Sprint(job.Status.Succeeded, job.Status.Failed, lines(p, "v/pods")),
			fmt.Sprint(succeeded, failed, succeeded+failed),
		)
		t.removeWorkload(p)
	})
}
