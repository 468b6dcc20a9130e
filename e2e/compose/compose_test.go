package compose

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// A difference is a place where podinit's result is meant to differ from the record.
type difference struct {
	project, docker, podinit string
	// manual is a phrase of the manual's entry for it.
	manual string
}

func differences() []difference {
	return []difference{
		{"ports-unhealthy", "up: yes", "up: no", "`up -d` with a service that is unhealthy or fails"},
		{"update-start-first", "2 alone", "2 beside another", "`update_config`"},
		{"dependency-restart", "2\n2\n", "2\n1\n", "A dependant without `restart: true`"},
		{"secrets", "token 0:0", "token 101:102", "`uid` and `gid` of a secret from a variable"},
		{"command", "cleared: [entry][note][alone]", "cleared: [alone]", "`entrypoint: []`"},
		{"env-image", "unsets:\nT_IMAGE=image\n", "unsets:\n", "A variable with no value that the shell lacks too"},
		{"volume-seed", "nocopy: profile", "nocopy: ", "`nocopy`"},
		{"volume-bind", "runs from the tmpfs: yes", "runs from the tmpfs: no", "A program on a `tmpfs`"},
	}
}

// A bench runs projects under podinit.
type bench struct {
	// bin has podinit, the payload and no builder, and images is a state root that has only the images.
	bin, images string
}

func newBench(t *testing.T) bench {
	b := bench{bin: t.TempDir(), images: filepath.Join(t.TempDir(), "state")}
	must(t, os.Symlink(podtest.Binary(t), filepath.Join(b.bin, "podinit")))
	must(t, os.Symlink(podtest.Rootfs(t)+"/bin/payload", filepath.Join(b.bin, "payload")))
	for _, image := range images(t) {
		node.Run(t, podtest.Binary(t), "image", "import", "--root", b.images, image.Archive(t)).Exits(0)
	}
	return b
}

// run runs the script of a project that has been unpacked, with a state root of its own.
func (b bench) run(t *testing.T, dir string) node.Result {
	root := filepath.Join(t.TempDir(), "state")
	node.Run(t, "cp", "-a", b.images, root).Exits(0)
	return runScript(t, dir, "podinit.sh", "PODINIT_ROOT="+root, "PATH="+b.bin+":/usr/bin:/bin:/usr/sbin:/sbin")
}

func TestProjectsAgreeWithDockerCompose(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		b, manual := newBench(t), read(t, "../../docs/reference/compose.md")
		for _, name := range projectNames(t, "projects") {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				want := read(t, "testdata/record/"+name+".txt")
				for _, d := range differences() {
					if d.project != name {
						continue
					}
					if !strings.Contains(want, d.docker) || !strings.Contains(manual, d.manual) {
						t.Errorf("the record lacks %q, or the manual %q", d.docker, d.manual)
					}
					want = strings.Replace(want, d.docker, d.podinit, 1)
				}
				b.run(t, unpack(t, "testdata/projects/"+name+".txt")).Prints(want)
			})
		}
	})
}

// TestWhatComposeLacks runs the projects that only podinit can, each of which has the output that is wanted.
func TestWhatComposeLacks(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		b := newBench(t)
		for _, name := range projectNames(t, "own") {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				dir := unpack(t, "testdata/own/"+name+".txt")
				b.run(t, dir).Prints(read(t, filepath.Join(dir, "want")))
			})
		}
	})
}

func TestPodmanBuildsAnImage(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		node.StartPodman(t, "[containers]\ndefault_ulimits = []\n", images(t)[0])
		dir := unpack(t, "testdata/build.txt")
		newBench(t).run(t, dir).Prints(read(t, filepath.Join(dir, "want")))
	})
}
