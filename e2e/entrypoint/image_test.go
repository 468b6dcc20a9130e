package entrypoint

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// packagesImage stands in for the example's first stage, with this machine's programs. It has no zone files.
func packagesImage(t *testing.T) node.Image {
	dir := t.TempDir()
	copyIn := func(from, to string) { node.Run(t, "install", "-D", from, dir+to).Exits(0) }
	for _, name := range []string{"nginx", "redis-server"} {
		program, err := exec.LookPath(name)
		if err != nil {
			t.Fatal(err)
		}
		copyIn(program, "/usr/bin/"+name)
		libraries := node.Run(t, "ldd", program).Exits(0).Stdout
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(libraries, -1) {
			copyIn(library, library)
		}
	}
	copyIn(podtest.Rootfs(t)+"/bin/busybox", "/usr/bin/busybox")
	node.Run(t, "install", "-d", "-m", "1777", dir+"/tmp", dir+"/etc").Exits(0)
	for name, text := range map[string]string{
		"passwd": "root:x:0:0::/:\nnobody:x:65534:65534::/:\n",
		"group":  "root:x:0:\nnogroup:x:65534:\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, "etc", name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return node.Image{Name: "localhost/packages:1", Dir: dir, Config: v1.Config{Env: []string{"PATH=/usr/bin"}}}
}

func TestExampleImage(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "nginx", "redis-server", "ldd")
	node.Sandboxed(t, func(t *testing.T) {
		own := node.Image{Name: "localhost/podinit:latest", Dir: t.TempDir()}
		node.Run(t, "cp", podtest.Binary(t), own.Dir+"/podinit").Exits(0)
		node.StartPodman(t, "[engine]\nruntime = \"runc\"\n", packagesImage(t), own)
		node.Podman(t, "build", "--network", "none", "--pull=never", "--layers=false", "--build-arg",
			"BASE=localhost/packages:1", "-t", "shop", podtest.Project(t, "examples/image")).
			Exits(0).Says(`takes EMBEDDED_REDIS, or else "false", for redis`)
		run := func(t *testing.T, flags []string, words ...string) node.Result {
			t.Helper()
			return node.Podman(t, slices.Concat([]string{"run", "--network", "none"}, flags, []string{"shop"}, words)...)
		}

		for name, flags := range map[string][]string{
			"root":      nil,
			"any-uid":   {"--user", "4711", "--cap-drop", "all"},
			"read-only": {"--read-only"},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				variables := []string{"-e", "EMBEDDED_REDIS=yes", "-e", "REDIS_PORT=7000", "-e", "BACKUP_SCHEDULE=@every 1s"}
				run(t, slices.Concat(flags, variables, []string{"-d", "--name", name})).Exits(0)
				checkShop(t, name)
			})
		}
		t.Run("a command", func(t *testing.T) {
			t.Parallel()
			const script = "busybox wget -Y off -qO- http://127.0.0.1:8080/; busybox pidof redis-server; exit 7"
			result := run(t, nil, "busybox", "sh", "-c", script).Exits(7)
			if result.Stdout != "hello from an image\n" {
				t.Errorf("stdout is not the command's alone, or redis ran:\n%s", result)
			}
			run(t, []string{"-t"}, "busybox", "tty").Exits(0).Says("/dev/pts/0")
		})
		t.Run("a variable that is not a boolean", func(t *testing.T) {
			t.Parallel()
			run(t, []string{"-e", "EMBEDDED_REDIS=maybe"}).Exits(125).
				Says(`/etc/shop/pod.d/redis.yaml:4:12: apps[0].enabled: $(EMBEDDED_REDIS) is "maybe", which is not a boolean`)
		})
	})
}

// checkShop uses each service of a running container, and stops it.
func checkShop(t *testing.T, name string) {
	inside := func(words ...string) node.Result { return node.Podman(t, append([]string{"exec", name}, words...)...) }
	node.Await(t, "the pod to be ready", func() bool { return inside("podinit", "wait", "--for", "ready").Code == 0 })
	inside("busybox", "wget", "-Y", "off", "-qO-", "http://127.0.0.1:8080/").Exits(0).Says("hello from an image")
	inside("podinit", "status").Exits(0).Says("worker-0", "worker-1", "redis", "backup")
	node.Await(t, "a backup", func() bool {
		return strings.TrimSpace(inside("busybox", "stat", "-c", "%a", "/tmp/backup.tar.gz").Stdout) == "600"
	})
	node.Podman(t, "stop", "-t", "60", name).Exits(0)
	// busybox's httpd dies of TERM.
	node.Podman(t, "inspect", "-f", "{{.State.ExitCode}}", name).Exits(0).Says("143")
	node.Podman(t, "logs", name).Exits(0).Says("port=7000", `"GET / HTTP/1.1" 200`)
}
