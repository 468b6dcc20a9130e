//go:build conformance

package conformance

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/e2e/kubelet"
	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// TestShimRecordedPods runs the Pods of e2e/kubelet through the shim, and holds them to what
// was recorded with containerd's own shim and runc. $FOCUS chooses Pods by a regular expression.
func TestShimRecordedPods(t *testing.T) { testRecordedPods(t, "kubelet", "api-server") }

func TestShimRecordedPodsOnContainerd2(t *testing.T) {
	testRecordedPods(t, "kubelet", "api-server", "containerd")
}

func testRecordedPods(t *testing.T, tools ...string) {
	podtest.Need(t, "containerd", "ctr", "openssl", "/usr/lib/cni/bridge")
	testdata := podtest.Project(t, "e2e/kubelet/testdata")
	names, err := kubelet.Names(testdata + "/pods")
	must(t, err)
	focus := regexp.MustCompile(os.Getenv("FOCUS"))
	names = slices.DeleteFunc(names, func(name string) bool { return kubelet.NeedsMachine(name) || !focus.MatchString(name) })

	work, output := t.TempDir(), t.TempDir()
	node.Run(t, "go", "build", "-o", work+"/record", "podinit/e2e/kubelet/record").Exits(0)
	must(t, os.Mkdir(work+"/images", 0o755))
	node.Run(t, work+"/record", "-write-images", work+"/images").Exits(0)
	path := podtest.Files(t) + ":" + os.Getenv("PATH")
	for _, tool := range tools {
		path = node.Fetch(t, tool) + ":" + path
	}
	cmd := exec.Command("scripts/sandbox.sh", slices.Concat([]string{"scripts/kubelet/node.sh", work, output}, names)...)
	cmd.Dir = podtest.Project(t, ".")
	// The record is from containerd 2, whose defaults these are.
	config := "enable_unprivileged_ports = true\nenable_unprivileged_icmp = true\n" + node.ShimConfig(t)
	cmd.Env = append(os.Environ(), "PATH="+path, "VERSIONS=", "SANDBOX_TIMEOUT=1500", "MORE_CONFIG="+config)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			want, got := read(t, kubelet.File(testdata+"/record", name)), read(t, kubelet.File(output, name))
			if withoutRuntimesWords(got) != withoutRuntimesWords(want) {
				t.Error(node.Run(t, "diff", kubelet.File(testdata+"/record", name), kubelet.File(output, name)).Stdout)
			}
		})
	}
}

// Each runtime has its own words for a command that it cannot run, but they must name the same command.
var startError = regexp.MustCompile(`message: 'failed to create containerd task: [^']*exec:\s+("[^"]+")[^']*'`)

func withoutRuntimesWords(record string) string {
	_, record, _ = strings.Cut(record, "phase:")
	return startError.ReplaceAllString(record, "message: $1")
}
