//go:build conformance

package conformance

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"podinit/internal/podtest/node"
)

// leftOut are the specs that fail under runc too; docs/internals/conformance.md says why.
const leftOut = "Image Manager|Image Consistency|AppArmor|SELinux|HostPID|ContainerPID|HostIpc|MaskedPaths|NoNewPrivs|" +
	"Stop.* if not found|execSync with timeout"

// TestCritest runs the CRI validation suite against containerd. $FOCUS chooses specs by a regular expression.
func TestCritest(t *testing.T) { testCritest(t, containerdConfig, specsOnContainerd1) }

// containerd 2 has more of CRI, and so skips fewer specs.
const specsOnContainerd1, specsOnContainerd2 = 69, 81

// TestShimCritest is TestCritest through podinit's shim.
func TestShimCritest(t *testing.T) { testCritest(t, shimConfig, specsOnContainerd1) }

func TestShimCritestOnContainerd2(t *testing.T) {
	testCritest(t, shimConfig, specsOnContainerd2, "containerd")
}

func shimConfig(t *testing.T) string {
	node.InstallShim(t)
	return node.ShimConfig(t)
}

func testCritest(t *testing.T, config func(*testing.T) string, specs int, tools ...string) {
	node.Sandboxed(t, func(t *testing.T) {
		server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
		defer server.Close()
		host := server.Listener.Addr().String()
		hosts := write(t, "hosts/"+host+"/hosts.toml", fmt.Sprintf("server = %q\n[host.%[1]q]\n", server.URL))
		// The suite pulls under -registry-prefix, but makes containers by the public names.
		images := standIns(t)
		for _, image := range images {
			_, path, _ := strings.Cut(image.Name, "/")
			tag, err := name.NewTag(host + "/" + path)
			must(t, err)
			must(t, remote.Write(tag, image.Build(t)))
		}
		node.StartContainerd(t, config(t)+fmt.Sprintf(
			"[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = %q\n", filepath.Dir(filepath.Dir(hosts))),
			images...)

		if focus := os.Getenv("FOCUS"); focus != "" {
			critest(t, host, "-ginkgo.skip", leftOut, "-ginkgo.focus", focus)
			return
		}
		// containerd starts to watch for OOM kills only after the start, so it can miss this spec's.
		const racy = "OOMKilled reason"
		critest(t, host, "-ginkgo.skip", leftOut+"|"+racy).Says(fmt.Sprintf("-- %d Passed | 0 Failed", specs-1))
		critest(t, host, "-ginkgo.focus", racy, "-ginkgo.flake-attempts", "3").Says("-- 1 Passed | 0 Failed")
	}, append(tools, "cri-tools")...)
}

func critest(t *testing.T, registry string, flags ...string) node.Result {
	t.Helper()
	const endpoint = "unix://" + node.ContainerdSocket
	r := node.RunWith(t, func(cmd *exec.Cmd) {
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "CRI_CONFIG_FILE="+write(t, "crictl.yaml", ""))
	}, append([]string{
		"critest", "-runtime-endpoint", endpoint, "-image-endpoint", endpoint, "-registry-prefix", registry,
		"-ginkgo.no-color", "-ginkgo.silence-skips",
	}, flags...)...).Exits(0)
	t.Log(r.Stdout[strings.LastIndex(r.Stdout, "\nRan ")+1:])
	return r
}

// standIns are busybox under the names of the suite's images.
func standIns(t *testing.T) []node.Image {
	const public = "registry.k8s.io/e2e-test-images/"
	as := func(image node.Image, name string) node.Image {
		image.Name = name
		return image
	}
	web := func(name string, port int) node.Image {
		image := as(node.Busybox(t), name)
		image.Config.Cmd = []string{
			"sh",
			"-c",
			fmt.Sprintf(
				"echo ok >/tmp/index.html; mkdir -p /run; echo $$ >/run/nginx.pid; echo 'httpd -D FOREGROUND'; exec httpd -f -p %d -h /tmp",
				port,
			),
		}
		return image
	}
	grouped := as(node.Busybox(t), "gcr.io/k8s-staging-cri-tools/test-image-predefined-group:latest")
	grouped.Dir, grouped.Config.User = t.TempDir(), "default-user"
	node.Run(t, "sh", "-c", `cp -a "$1/." "$2" && cd "$2" && mkdir -p etc &&
		printf 'root:x:0:0::/:/bin/sh\ndefault-user:x:1000:1000::/:/bin/sh\n' >etc/passwd &&
		printf 'root:x:0:\ndefault-user:x:1000:\ngroup-defined-in-image:x:50000:default-user\n' >etc/group`,
		"sh", node.Busybox(t).Dir, grouped.Dir).Exits(0)
	return []node.Image{
		grouped,
		as(node.Busybox(t), public+"busybox:1.29-2"),
		as(node.Pause(t), "registry.k8s.io/pause:3.10"),
		web(public+"nginx:1.14-2", 80),
		web(public+"httpd:2.4.39-4", 80),
		web("gcr.io/k8s-staging-cri-tools/hostnet-nginx-"+runtime.GOARCH+":latest", 12003),
	}
}
