//go:build conformance

package conformance

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"podinit/internal/podtest/cri"
	"podinit/internal/podtest/node"
)

// TestShimOnContainerd2 is TestShim on a current containerd.
func TestShimOnContainerd2(t *testing.T) { node.Sandboxed(t, testShim, "containerd") }

// TestShimOnContainerd17 is TestShim on the release between the two.
func TestShimOnContainerd17(t *testing.T) { node.Sandboxed(t, testShim, "containerd-1.7") }

// TestShimUserNamespace is for hostUsers: false, which only containerd 2 has.
func TestShimUserNamespace(t *testing.T) {
	node.Sandboxed(t, func(plain *testing.T) {
		t := criTest{plain, node.StartContainerdWithShim(plain, node.Busybox(plain))}
		pod, err := t.client.Run(cri.PodOptions{Name: "mapped", Spec: restartsOnFailure, SharePids: true, FirstID: 100_000})
		must(plain, err)
		c := t.start(pod, "app", "echo $(cat /proc/self/uid_map /proc/1/comm) $(stat -c %u /bin/busybox); exit 3")
		t.awaitExit(c, 3)
		if countLines(c.Log(), "0 100000 65536 podinit 0") != 3 {
			t.Errorf("want three runs with mapped ids:\n%s", c.Log())
		}
		must(plain, pod.Remove())
		node.AwaitNoShimRemains(plain)
	}, "containerd")
}

// TestShimRuntimeClass follows the guide, with an API server. runc stays the node's default.
func TestShimRuntimeClass(t *testing.T) {
	node.Sandboxed(t, func(t *testing.T) {
		node.InstallShim(t)
		node.StartContainerd(t, node.Snippet(t, "/etc/containerd/config.toml"), node.Busybox(t))
		node.StartCluster(t)
		node.Create(t, "/apis/node.k8s.io/v1/runtimeclasses", node.Snippet(t, "runtime-class.yaml"))
		manifest := strings.Replace(node.Snippet(t, "shop.yaml"), "\nspec:\n", "\nspec:\n  nodeName: testnode\n", 1)
		node.ClusterPod(t, "wrong", strings.NewReplacer("name: shop", "name: wrong", "after:", "aftr:").Replace(manifest))
		shop := node.ClusterPod(t, "shop", manifest)
		expect(t, shop.AwaitEnd().ContainerStatuses[1].State.Terminated.Message, "group all gave up", "4 runs:", "no queue")
		node.Run(t, "podinit", "why", "shop").Says("group all gave up")
		node.Await(t, "the mistake among the Pod's events", func() bool {
			events := node.Get(t, "/api/v1/namespaces/default/events?fieldSelector=reason=FailedCreatePodSandBox")
			return strings.Contains(events, "podinit/spec:4:18: apps[1].aftr: unknown field; did you mean `after`?")
		})
	}, "kubelet", "api-server")
}

// TestShimUnderKubelet holds the tables of the shim's guide to a real kubelet.
func TestShimUnderKubelet(t *testing.T) { node.Sandboxed(t, testShimUnderKubelet, "kubelet") }

func TestShimUnderKubeletOnContainerd2(t *testing.T) {
	node.Sandboxed(t, testShimUnderKubelet, "kubelet", "containerd")
}

func testShimUnderKubelet(t *testing.T) {
	client := node.StartContainerdWithShim(t, node.Busybox(t))
	node.StartKubelet(t)
	// The Pods mostly wait for the kubelet, so more of them run at once than -parallel would allow.
	const atOnce = 10
	slots := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	for _, rows := range []map[string]func(row){orderRows, restartRows, stopRows, endRows} {
		for name, test := range rows {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				t.Run(name, func(t *testing.T) { test(row{t, client}) })
			})
		}
	}
	running.Wait()
}

// A row is a test of one Pod.
type row struct {
	*testing.T
	client *cri.Client
}

// container is an item of a Pod's containers: a shell script that finds the test's directory at /marks.
func container(name, script string, fields ...string) string {
	script = strings.ReplaceAll(script, "$", "$$")
	return fmt.Sprintf("\n  - {name: %s, image: IMAGE, command: [sh, -c, %q], "+
		"volumeMounts: [{name: marks, mountPath: /marks}], %s}", name, script, strings.Join(fields, ", "))
}

// A kubeletPod is a static pod, which goes with its test.
type kubeletPod struct {
	node.Pod
	row
	// name is the kubelet's for it.
	name string
}

func (r row) pod(restartPolicy, annotation string, containers ...string) kubeletPod {
	r.Helper()
	pod := staticPod(r.T, annotation, "\n  restartPolicy: "+restartPolicy+
		"\n  volumes: [{name: marks, hostPath: {path: "+marksOf(r.T)+"}}]\n  containers:"+strings.Join(containers, ""))
	_, name, _ := strings.Cut(r.Name(), "/")
	r.Cleanup(func() { _ = os.Remove(node.Scratch(r.T, "pods/"+name+".yaml")) })
	return kubeletPod{pod, r, name + "-testnode"}
}

func statusOf(pod corev1.PodStatus, name string) corev1.ContainerStatus {
	for _, status := range pod.ContainerStatuses {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// until waits for a container's status to be as wanted.
func (p kubeletPod) until(name, what string, wanted func(corev1.ContainerStatus) bool) corev1.ContainerStatus {
	p.Helper()
	return statusOf(p.Await(name+" "+what, func(s corev1.PodStatus) bool { return wanted(statusOf(s, name)) }), name)
}

func (p kubeletPod) running(name string) corev1.ContainerStatus {
	p.Helper()
	return p.until(name, "to run", func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
}

func (p kubeletPod) ready(name string) corev1.ContainerStatus {
	p.Helper()
	return p.until(name, "to be ready", func(s corev1.ContainerStatus) bool { return s.Ready })
}

func (p kubeletPod) terminated(name string) *corev1.ContainerStateTerminated {
	p.Helper()
	return p.until(name, "to end", func(s corev1.ContainerStatus) bool { return s.State.Terminated != nil }).State.Terminated
}

func (p kubeletPod) restarted(name string) corev1.ContainerStatus {
	p.Helper()
	return p.until(name, "to be restarted", func(s corev1.ContainerStatus) bool {
		return s.RestartCount > 0 && s.LastTerminationState.Terminated != nil
	})
}

func (p kubeletPod) endsAs(phase corev1.PodPhase) corev1.PodStatus {
	p.Helper()
	status := p.AwaitEnd()
	if status.Phase != phase {
		p.Fatalf("want %s: %s", phase, &status)
	}
	return status
}

func (p kubeletPod) awaitLines(name, line string, count int) {
	p.Helper()
	node.Await(p.T, fmt.Sprintf("%d of the line %q from %s", count, line, name), func() bool {
		return countLines(p.Logs(name), line) >= count
	})
}

// awaitDiscardedProbes waits until the kubelet has had that many errors from the container's exec probes.
func (p kubeletPod) awaitDiscardedProbes(name string, count int) {
	p.Helper()
	id := p.cri(name).ID
	node.Await(p.T, "discarded probes", func() bool {
		seen := 0
		for line := range strings.Lines(read(p.T, node.Scratch(p.T, "kubelet.log"))) {
			if strings.Contains(line, "ExecSync") && strings.Contains(line, id) && strings.Contains(line, "has no process now") {
				seen++
			}
		}
		return seen >= count
	})
}

func (p kubeletPod) cri(name string) cri.Container {
	p.Helper()
	return cri.Container{Client: p.client, ID: strings.TrimPrefix(p.running(name).ContainerID, "containerd://")}
}

func (p kubeletPod) exec(name, script string) string {
	p.Helper()
	return criTest{p.T, p.client}.exec(p.cri(name), script)
}

// crash ends the run of the container that has the script untilCrash, once it has had that many.
func (p kubeletPod) crash(name string, run int) {
	p.Helper()
	p.awaitLines(name, "up", run)
	mark(p.T, "crash")
}

const (
	tcpProbe = "{tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 2}"
	// serve is untilCrash, with a server that answers tcpProbe.
	serve = "httpd -p 8080; " + untilCrash
)

func execProbe(command string) string {
	return "{exec: {command: " + command + "}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 1}"
}
