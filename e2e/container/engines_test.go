package container

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// services is an image's pod. Each run of web first counts what the last has left.
const services = `
apps:
- name: db
  command: [sh, -c, '(setsid sleep 888 &); echo db is up as $(id -u); exec sleep 777']
  readinessProbe: {exec: {command: ["true"]}}
  securityContext: {user: USER}
- name: web
  after: [db]
  onFailure: stopPod
  lifecycle: {preStop: {exec: {command: ["true"]}}}
  command: [sh, -c, 'echo left $(ps | grep -c "[s]leep 99[9]$"), db has $(ps | grep -c "[s]leep 888$"); (setsid sleep 999 &); echo web is up; exec sleep 666']
`

const failing = `
name: shop
apps:
- {name: db, command: [sh, -c, 'echo shared words >/dev/termination-log; echo cannot open /data >$PODINIT_TERMINATION_LOG; exit 3'], onFailure: restart, maxRestarts: 1,
   readinessProbe: {exec: {command: ["false"]}}}
- {name: web, after: [db], command: [sleep, "99"]}
`

// greedy uses up its container's pids on each run, while probes need some too.
const greedy = `
backoff: {initialSeconds: 0}
apps:
- {name: greedy, command: [sh, -c, 'while :; do setsid sleep 999 & done'], onFailure: restart, maxRestarts: 100,
   readinessProbe: {exec: {command: ["true"]}, periodSeconds: 0.005}}
`

func entrypointImage(t *testing.T) node.Image {
	dir := filepath.Join(t.TempDir(), "image")
	node.Run(t, "cp", "-a", podtest.Rootfs(t), dir).Exits(0)
	node.Run(t, "rm", dir+"/bin/payload").Exits(0)
	node.Run(t, "cp", podtest.Binary(t), dir+"/bin/podinit").Exits(0)
	pods := map[string]string{
		"web.yaml": strings.ReplaceAll(
			services,
			"USER",
			"web",
		),
		"nobody.yaml":  strings.ReplaceAll(services, "USER", "nobody"),
		"failing.yaml": failing,
		"greedy.yaml":  greedy,
	}
	maps.Copy(pods, entrypointPods)
	for name, text := range pods {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return node.Image{
		Name:   "localhost/services:1",
		Dir:    dir,
		Config: v1.Config{Entrypoint: []string{"podinit", "run"}, Env: []string{"PATH=/bin"}},
	}
}

func TestUnderPodman(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		image := entrypointImage(t)
		node.StartPodman(t, "[engine]\nruntime = \"runc\"\n", image)
		run := func(t *testing.T, flags []string, words ...string) node.Result {
			t.Helper()
			return node.Podman(
				t,
				slices.Concat([]string{"run", "--network", "none"}, flags, []string{image.Name}, words)...)
		}
		locked := []string{
			"--user",
			"65534:65534",
			"--cap-drop",
			"all",
			"--read-only",
			"--read-only-tmpfs=false",
			"--security-opt",
			"no-new-privileges",
		}

		for _, c := range []struct {
			name, uid string
			flags     []string
		}{{"web", "101", nil}, {"nobody", "65534", locked}} {
			t.Run("services as "+c.name, func(t *testing.T) {
				t.Parallel()
				run(
					t,
					slices.Concat(
						c.flags,
						[]string{
							"-d",
							"--name",
							c.name,
							"--health-interval",
							"disable",
							"--health-cmd",
							"podinit wait --for ready --timeout 0",
						},
					),
					"/"+c.name+".yaml",
				).Exits(0)
				operate(t, c.name, c.uid)
			})
		}
		for name, test := range map[string]func(*testing.T, podmanRun){
			"privileges change nothing":   testPrivilegesChangeNothing,
			"every app gets TERM in time": testEveryAppGetsTermInTime,
			"root finds the pod":          testRootFindsThePod,
			"an OOM kill is named":        testOOMKillIsNamed,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, run)
			})
		}
		t.Run("nowhere to write", func(t *testing.T) {
			t.Parallel()
			run(
				t,
				append(slices.Clone(locked), "--ipc", "none"),
				"/failing.yaml",
			).Exits(3).
				Says("no directory can be written", "pod shop failed (exit 3): web waits for db")
		})
		t.Run("a user leaves a writable image as it is", func(t *testing.T) {
			t.Parallel()
			run(t, []string{"--name", "tidy", "--user", "65534"}, "/failing.yaml").Exits(3)
			expectNothingWritten(t, "tidy")
		})
		t.Run("an app uses up the pids", func(t *testing.T) {
			t.Parallel()
			run(
				t,
				[]string{"--pids-limit", "14"},
				"/greedy.yaml",
			).Says("greedy gave up after 100 restarts", "pod greedy failed")
			run(t, []string{"--pids-limit", "13"}, "/greedy.yaml").Exits(125).Says("pids limit is 13", "at least 14")
			run(
				t,
				[]string{"--pids-limit", "13", "--init", "--init-path", podtest.Binary(t), "--entrypoint", "true"},
			).Exits(0).
				Says("warning: the container's pids limit is 13")
		})
		t.Run("a command", func(t *testing.T) {
			t.Parallel()
			run(
				t,
				append(slices.Clone(locked), "-t"),
				"--",
				"sh",
				"-c",
				"echo $PPID >/dev/tty; exit 7",
			).Exits(7).
				Prints("1\r\n")
		})
		t.Run("--init-path", func(t *testing.T) {
			t.Parallel()
			run(
				t,
				[]string{"--init", "--init-path", podtest.Binary(t), "--entrypoint", "sh"},
				"-c",
				"echo $PPID; /proc/1/exe version >/dev/null && exit 7",
			).Exits(7).
				Prints("1\n")
		})
	})
}

func expectNothingWritten(t *testing.T, container string) {
	t.Helper()
	if changed := node.Podman(t, "diff", container).Exits(0).Stdout; strings.Contains(changed, "podinit") {
		t.Errorf("podinit wrote to the image:\n%s", changed)
	}
}

func operate(t *testing.T, container, uid string) {
	podinit := func(args ...string) node.Result {
		t.Helper()
		return node.Podman(t, append([]string{"exec", container, "podinit"}, args...)...)
	}
	awaitWeb := func(runs int) {
		node.Await(
			t,
			"web",
			func() bool { return strings.Count(node.Podman(t, "logs", container).Stdout, "web is up") == runs },
		)
	}
	awaitWeb(1)
	node.Podman(t, "healthcheck", "run", container).Exits(0)
	podinit("restart", "web").Exits(0)
	awaitWeb(2)
	podinit("logs").Exits(0).Says("db is up as "+uid, "left 0, db has 1")
	expectNothingWritten(t, container)
	// Root finds the pod whoever runs it, and nobody else does.
	node.Podman(t, "exec", "--user", "0", "--privileged", container, "podinit", "status").
		Exits(0).
		Says("db", "web", "running")
	node.Podman(t, "exec", "--user", "101", container, "podinit", "stop").Exits(125)
	node.Podman(t, "kill", "-s", "HUP", container).Exits(0)
	node.Podman(t, "wait", container).Prints("129\n")
	node.Podman(t, "logs", container).Says("failed (exit 129)")
}

func TestTheKubeletShowsTheClosingReport(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		node.StartContainerd(t, "", entrypointImage(t))
		node.StartKubelet(t)
		status := node.StaticPod(t, "shop", `
apiVersion: v1
kind: Pod
metadata: {name: shop}
spec:
  restartPolicy: Never
  containers:
  - name: all
    image: localhost/services:1
    args: [/failing.yaml]
    securityContext: {runAsUser: 65534, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`).AwaitEnd()
		ended := status.ContainerStatuses[0].State.Terminated
		if ended.ExitCode != 3 || !strings.HasPrefix(ended.Message, "pod shop failed (exit 3): web waits for db") ||
			!strings.Contains(
				ended.Message,
				"cannot open /data",
			) || !strings.HasSuffix(ended.Message, "\nshared words\n") {
			t.Fatalf("the container ended with %+v", ended)
		}
	}, "kubelet")
}
