package storage

import (
	"os/exec"
	"strings"
	"testing"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

func bothEngines(t *testing.T, test func(t *testing.T, engine string)) {
	t.Parallel()
	for _, engine := range []string{"fast", "libcontainer"} {
		if engine == "libcontainer" && podtest.User() != "" {
			continue
		}
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, "--engine="+engine)
		})
	}
}

// importImage stores localhost/app:1, which is busybox under a layer of those entries.
func importImage(t *testing.T, p *podtest.Pod, config string, entries ...string) {
	base, err := exec.Command("tar", "-C", p.Path("fs"), "--owner=0", "--group=0", "--exclude=payload", "-c", ".").
		Output()
	p.Must(err)
	image := imagetest.Spec{Layers: [][]byte{base, imagetest.Tar(entries...)}, Config: config}.Build()
	p.Write("image.tar", string(imagetest.Tags{"localhost/app:1": image}.DockerArchive().Tar()))
	p.Do(0, "image", "import", "image.tar")
	// Without root, only podinit can delete what belongs to the image's users.
	t.Cleanup(func() {
		p.Do(0, "image", "rm", "localhost/app:1")
		runOther(p, 0, `
volumes: [{name: state, hostPath: {path: state}}]
apps: [{name: a, rootfs: fs, command: [rm, -rf, /state/claims], volumeMounts: [{name: state, mountPath: /state}]}]`, "--rm")
	})
}

// shell runs a script in one of the pod's apps, and returns its output.
func shell(p *podtest.Pod, app, script string) string {
	return strings.TrimSpace(p.Do(0, "exec", p.Name+"/"+app, "--", "sh", "-c", script))
}

func awaitReady(p *podtest.Pod) *podtest.Pod {
	p.Do(0, "wait", "--for", "ready", p.Name)
	return p
}

// runOther runs a second manifest under the pod's state root, which must give that exit code.
func runOther(p *podtest.Pod, code int, manifest string, flags ...string) string {
	p.Write("other.yaml", manifest)
	return p.Do(code, append([]string{"run", "-q", "other.yaml"}, flags...)...)
}

func TestAsAUser(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(
		t,
		podtest.Equipped,
		"TestEachStartMountsWhatIsAtThePathNow",
		"TestAHostPathAboveTheStateRootHidesIt",
		"TestANativeImageVolumeLastsAsLongAsThePod",
		"TestANewNativeClaimStartsWithTheImagesFiles",
		"TestAnUndeclaredClaimHasOneWriter",
		"TestCopyingOverTheBinaryHarmsNoPod",
	)
}
