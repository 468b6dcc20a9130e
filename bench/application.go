package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const deployments, composeServices = 12, 5

// An applicationLab runs whole applications. Its podman has a store of its own, whose networks resolve names.
type applicationLab struct {
	*lab
	prepare, noteMemory func()
}

// An operator brings an application up and takes it down, each with one command.
type operator struct {
	up, down func()
	apps     int
}

func applicationContests(l *lab) []contest {
	a := &applicationLab{lab: l}
	a.prepare, a.noteMemory = sync.OnceFunc(a.setUp), sync.OnceFunc(a.remarkOnMemory)
	kubernetes, compose := l.path("application/k8s.yaml"), l.path("application/compose.yaml")
	ours := func(args ...string) func() { return func() { run(l.command(args...)) } }
	play := func(args ...string) func() { return func() { l.runPeer(a.podman(args...)) } }
	docker := func(args ...string) func() { return func() { run(a.dockerCompose(compose, args...)) } }

	apply := operator{ours("apply", "--wait", kubernetes), func() {
		a.noteMemory()
		run(l.command("down", kubernetes))
	}, deployments}
	kubePlay := operator{play("kube", "play", "-q", kubernetes), func() {
		// This is not timed, and to remove pods that are running takes podman much longer.
		l.runPeer(a.podman("kill", "--all"))
		l.runPeer(a.podman("pod", "rm", "--all", "--force", "--time", "0"))
	}, deployments}
	up := operator{ours("up", "-d", compose), ours("down", compose), composeServices}
	dockerUp := operator{docker("up", "-d"), docker("down"), composeServices}
	const target = 5
	return []contest{
		{fmt.Sprintf("application: %d Deployments with Services", deployments), []entrant{
			{"podinit", a.timeUp(apply), 0},
			{"podman kube play", a.timeUp(kubePlay), target},
		}, 4},
		{"application: Compose up -d", []entrant{
			{"podinit", a.timeUp(up), 0},
			{"docker-compose", a.timeUp(dockerUp), target},
		}, 4},
		{"application: Compose down", []entrant{
			{"podinit", a.timeDown(up), 0},
			{"docker-compose", a.timeDown(dockerUp), target},
		}, 4},
	}
}

// start returns once the command has returned and every app runs.
func (a *applicationLab) start(o operator) {
	o.up()
	a.await("start", o.apps)
}

func (a *applicationLab) timeUp(o operator) func() time.Duration {
	return func() time.Duration {
		a.prepare()
		defer o.down()
		began := now()
		a.start(o)
		return now() - began
	}
}

func (a *applicationLab) timeDown(o operator) func() time.Duration {
	return func() time.Duration {
		a.prepare()
		a.start(o)
		time.Sleep(quietGap)
		began := now()
		o.down()
		return now() - began
	}
}

// composeTool is the path of docker-compose, netavark or aardvark-dns, which `make bench` has fetched.
func composeTool(name string) string { return filepath.Join(os.Getenv("COMPOSE_TOOLS"), name) }

const podmanSocket = "/run/bench-podman.sock"

func (a *applicationLab) podman(args ...string) *exec.Cmd {
	flags := []string{
		"--root", a.path("application/podman"), "--runroot", "/run/bench-application",
		"--tmpdir", "/run/bench-application-libpod", "--storage-driver", "overlay", "--runtime", peer("crun"),
	}
	cmd := exec.Command("podman", append(flags, args...)...)
	cmd.Env = append(os.Environ(), "CONTAINERS_CONF="+a.path("application/containers.conf"))
	return cmd
}

func (a *applicationLab) dockerCompose(file string, args ...string) *exec.Cmd {
	cmd := exec.Command(composeTool("docker-compose"), append([]string{"--file", file}, args...)...)
	cmd.Env = append(os.Environ(), "DOCKER_HOST=unix://"+podmanSocket)
	return cmd
}

// setUp writes the files, and leaves podman's service, which ends with the sandbox.
func (a *applicationLab) setUp() {
	a.loadImages()
	a.write("application/k8s.yaml", a.kubernetesFile())
	a.write("application/compose.yaml", a.composeFile())
	common, err := os.ReadFile(a.path("containers.conf"))
	must(err)
	// The common file ends in its [engine] table.
	a.write("application/containers.conf", fmt.Sprintf(`%shelper_binaries_dir = [%q, "/usr/libexec/podman", "/usr/bin"]
[network]
network_backend = "netavark"
network_config_dir = %q
`, common, composeTool(""), a.path("application/networks")))
	a.runPeer(a.podman("load", "-q", "-i", a.archivePath(stampImage)))
	a.startPeer(a.podman("system", "service", "--time=0", "unix://"+podmanSocket))
	a.runPeer(exec.Command("timeout", "60", "sh", "-c", `until test -S "$0"; do sleep 0.1; done`, podmanSocket))
}

func (a *applicationLab) kubernetesFile() string {
	var objects []string
	for i := range deployments {
		objects = append(objects, fmt.Sprintf(`apiVersion: v1
kind: Service
metadata: {name: app%[1]d}
spec: {selector: {app: app%[1]d}, ports: [{port: %[2]d}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app%[1]d}
spec:
  selector: {matchLabels: {app: app%[1]d}}
  template:
    metadata: {labels: {app: app%[1]d}}
    spec:
      volumes: [{name: out, hostPath: {path: %[3]s}}]
      containers: [{name: a, image: %[4]q, imagePullPolicy: Never, volumeMounts: [{name: out, mountPath: /out}]}]
`, i, 9100+i, a.path("out"), stampImage))
	}
	return strings.Join(objects, "---\n")
}

// composeFile has three levels of dependencies, a published port and a named volume.
func (a *applicationLab) composeFile() string {
	return fmt.Sprintf(`name: bench
x-app: &app {image: %q, volumes: ["%s:/out"]}
services:
  proxy: {<<: *app, depends_on: [web], ports: ["9200:80"]}
  web: {<<: *app, depends_on: [db, cache]}
  worker: {<<: *app, depends_on: [db, cache]}
  cache: *app
  db: {<<: *app, volumes: ["%[2]s:/out", "data:/data"]}
volumes:
  data:
`, stampImage, a.path("out"))
}

// remarkOnMemory adds up every process of podinit's, once the controller has had the time to free its garbage.
func (a *applicationLab) remarkOnMemory() {
	time.Sleep(4 * time.Second)
	var count int
	var total int64
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		command, _ := os.ReadFile(dir + "/cmdline")
		if program, _, _ := strings.Cut(string(command), "\x00"); strings.HasPrefix(filepath.Base(program), "podinit") {
			count, total = count+1, total+procField(dir+"/smaps_rollup", "Pss")
		}
	}
	pss := megabytes(total)
	a.remarkf("%d idle Deployments: podinit's %d processes have a PSS of %.1f MB in all; target under 60, %s",
		deployments, count, pss, verdict(pss < 60))
}
