package conformance

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"podinit/internal/podtest/node"
)

// staticPod completes a manifest. IMAGE stands for busybox.
func staticPod(t *testing.T, annotation, spec string) node.Pod {
	t.Helper()
	_, name, _ := strings.Cut(t.Name(), "/")
	return node.StaticPod(t, name, podManifest(name, annotation, spec))
}

func podManifest(name, annotation, spec string) string {
	text := "apiVersion: v1\nkind: Pod\nmetadata:\n  name: " + name + "\n"
	if annotation != "" {
		text += "  annotations:\n    podinit/spec: |\n      " + strings.ReplaceAll(strings.TrimSpace(annotation), "\n",
			"\n      ") + "\n"
	}
	return text + "spec:" + strings.ReplaceAll(spec, "IMAGE", busybox) + "\n"
}

func isReady(s corev1.PodStatus) bool {
	return len(s.ContainerStatuses) > 0 && s.ContainerStatuses[0].Ready
}

// TestKubelet drives the runtime through CRI, with static pods.
func TestKubelet(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		quits := node.Busybox(t)
		quits.Name, quits.Config.StopSignal = "localhost/quits:1", "SIGQUIT"
		node.StartContainerd(t, strings.ReplaceAll(containerdConfig(t), runtimePath(t), debugging(t)), node.Busybox(t),
			quits)
		node.StartKubelet(t)
		runAll(t, map[string]func(*testing.T){
			"plain":  func(t *testing.T) { expectPlainEnd(t, staticPod(t, "", plainSpec)) },
			"probed": func(t *testing.T) { expectFastPod(t, staticPod(t, "", probedSpec)) },
			"supervised": func(t *testing.T) {
				needPodinit(t)
				// With no API server there are no classes; podinit is this node's default.
				expectGuidesPod(t, node.StaticPod(t, "shop",
					strings.Replace(snippet(t, "shop.yaml"), "  runtimeClassName: podinit\n", "", 1)))
			},
			"locked-down": testLockedDownPod,
			"stop-signal": testImagesStopSignal,
			"bad-annotation": func(t *testing.T) {
				needPodinit(t)
				ended := staticPod(t, "apps:\n- name: app\n  maxRestart: 3",
					plainSpec).AwaitEnd().ContainerStatuses[0].State.Terminated
				expect(t, ended.Reason+" "+ended.Message, "StartError",
					"podinit/spec:3:3: apps[0].maxRestart: unknown field; did you mean `maxRestarts`?")
			},
		})
	}, "kubelet")
}

const probedSpec = `
  containers:
  - name: app
    image: IMAGE
    command: [sleep, "999"]
    readinessProbe: {exec: {command: [grep, -q, sleep, /proc/1/comm]}, periodSeconds: 1, timeoutSeconds: 60}`

func expectFastPod(t *testing.T, pod node.Pod) {
	t.Helper()
	id := strings.TrimPrefix(pod.Await("readiness", isReady).ContainerStatuses[0].ContainerID, "containerd://")
	needPodinit(t)
	_, rest, _ := strings.Cut(read(t, taskLogs+id+"/config.json"), `"io.kubernetes.cri.sandbox-id":"`)
	sandbox, _, _ := strings.Cut(rest, `"`)
	expectFastEngine(t, taskLogs+id+"/log.json")
	expectFastEngine(t, taskLogs+sandbox+"/log.json")
}

func expectGuidesPod(t *testing.T, pod node.Pod) {
	t.Helper()
	status := pod.Await("the worker's end", func(s corev1.PodStatus) bool {
		return len(s.ContainerStatuses) == 2 && isReady(s) && s.ContainerStatuses[1].State.Terminated != nil
	})
	worker := status.ContainerStatuses[1]
	if ended := worker.State.Terminated; ended.ExitCode != 3 || worker.RestartCount != 0 ||
		countLines(pod.Logs("worker"), "no queue") != 4 {
		t.Errorf("podinit, and not the kubelet, should have restarted the worker three times: %s\n%s", &worker,
			pod.Logs("worker"))
	}
	expect(t, worker.State.Terminated.Message, "failed (exit 3): worker gave up", "4 runs: no queue")
	expect(t, pod.Logs("worker"), "worker does not wait for web")
	node.Await(t, "the extra app", func() bool { return strings.Contains(pod.Logs("web"), "page written") })
	if strings.Contains(pod.Logs("worker"), "page written") {
		t.Error("web's extra app ran in the worker's container too")
	}
	web := strings.TrimPrefix(status.ContainerStatuses[0].ContainerID, "containerd://")
	node.Ctr(t, "task", "exec", "--exec-id=status", web, "/proc/1/exe", "status").Exits(0).Says("site", "pages", "web")
}

// The init container and the Pod's sandbox must not be restarted for ever.
func testLockedDownPod(t *testing.T) {
	needPodinit(t)
	pod := staticPod(t, "restartPolicy: Always\napps: [{name: app, maxRestarts: 1}]", `
  restartPolicy: Never
  shareProcessNamespace: true
  initContainers: [{name: setup, image: IMAGE, command: ["true"]}]
  containers:
  - name: app
    image: IMAGE
    command: [sh, -c, 'echo $(id -u) $(cat /proc/1/comm) $(grep -E "^(CapEff|Seccomp):" /proc/self/status); printf "last words" >/ended; exit 9']
    terminationMessagePath: /ended
    resources: {limits: {memory: 32Mi}}
    securityContext:
      runAsUser: 65534
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}`)
	ended := pod.AwaitEnd().ContainerStatuses[0].State.Terminated
	expect(t, ended.Message, "failed (exit 9)", "2 runs", "last words")
	if logs := pod.Logs("app"); ended.ExitCode != 9 || countLines(logs,
		"65534 pause CapEff: 0000000000000000 Seccomp: 2") != 2 {
		t.Errorf("ended as %s, and wrote\n%s", ended, logs)
	}
}

// CRI tells the runtime of an image's stop signal only by sending it.
func testImagesStopSignal(t *testing.T) {
	needPodinit(t)
	marks := t.TempDir()
	pod := staticPod(t, "apps: [{name: app, onExit: restart}]", `
  terminationGracePeriodSeconds: 600
  volumes: [{name: marks, hostPath: {path: `+marks+`}}]
  containers:
  - name: app
    image: localhost/quits:1
    volumeMounts: [{name: marks, mountPath: /marks}]
    command: [sh, -c, 'trap "echo quit >>/marks/log; exit" QUIT; echo up | tee -a /marks/log; while :; do sleep 1 & wait; done']`)
	id := strings.TrimPrefix(pod.Await("readiness", isReady).ContainerStatuses[0].ContainerID, "containerd://")
	node.Await(t, "the trap", func() bool { return strings.Contains(pod.Logs("app"), "up\n") })
	pod.Remove()
	node.Await(t, "the container's end", func() bool {
		return !strings.Contains(node.Ctr(t, "task", "ls").Exits(0).Stdout, id)
	})
	if log := read(t, marks+"/log"); log != "up\nquit\n" {
		t.Errorf("the app saw %q", log)
	}
}

const plainSpec = `
  restartPolicy: Never
  containers:
  - name: app
    image: IMAGE
    command: [sh, -c, 'echo "pid $$$$"; printf farewell >/dev/termination-log; exit 3']`

func expectPlainEnd(t *testing.T, pod node.Pod) {
	t.Helper()
	ended := pod.AwaitEnd().ContainerStatuses[0].State.Terminated
	if logs := pod.Logs("app"); ended.ExitCode != 3 || ended.Message != "farewell" || logs != "pid 1\n" {
		t.Errorf("ended as %s, and wrote %q", ended, logs)
	}
}
