package fullcommands

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"podinit/image"
	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

// An imageBench is a working directory with a store, and a registry that also
// stands in for Docker Hub.
type imageBench struct {
	t      *testing.T
	server *imagetest.Server
	stdin  []byte
}

func newImageBench(t *testing.T, tags imagetest.Tags) *imageBench {
	if os.Geteuid() != 0 {
		podtest.Missing(t, "root")
	}
	b := &imageBench{t: t, server: imagetest.Serve(t, tags)}
	t.Chdir(imagetest.Files{
		"config.yaml": fmt.Appendf(nil, "registries: {docker.io: {mirrors: [%q], mirrorsOnly: true}}", b.server.URL),
	}.Write(t.TempDir()))
	imagetest.NewHome(t)
	return b
}

func (b *imageBench) words(commandLine string) []string {
	return strings.Fields(commandLine + " --root state --config config.yaml")
}

// expect runs `podinit image`, and returns stdout. Each part must be there or on stderr.
func (b *imageBench) expect(code int, commandLine string, parts ...string) string {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	got := runWords(b.words("image "+commandLine), bytes.NewReader(b.stdin), &stdout, &stderr)
	for _, part := range append(parts, "") {
		if got != code || !strings.Contains(stdout.String()+stderr.String(), part) {
			b.t.Fatalf("image %s: want exit %d and %q, got %d:\n%s%s", commandLine, code, part, got, &stdout, &stderr)
		}
	}
	return stdout.String()
}

func (b *imageBench) wantStored(count int) {
	b.t.Helper()
	if found, _ := filepath.Glob("state/images/*/*"); len(found) != count {
		b.t.Fatalf("the store holds %q", found)
	}
}

func imageWith(line string) *imagetest.Image { return imagetest.Of(imagetest.Tar(line)) }

func TestImageCommands(t *testing.T) {
	pulled, piped := imageWith("f=12345"), imageWith("g=1")
	b := newImageBench(t, imagetest.Tags{"7": pulled})
	b.expect(0, "ls -o json", "[]")
	b.expect(125, "pull redis:7 redis:8",
		image.ShortID(pulled.ID)+" docker.io/library/redis:7\n", "pull redis:8: mirror "+b.server.Host+": 404")
	b.stdin = imagetest.Gzip(imagetest.Tags{"theirs:1": piped}.DockerArchive().Tar())
	b.expect(0, "import - --name mine:2 -o json", `"id": "`+piped.ID, `"docker.io/library/mine:2"`)
	b.expect(0, "ls", "NAME  ", "docker.io/library/redis:7  "+image.ShortID(pulled.ID)+"  5 B")
	b.expect(0, "list -q", piped.ID+"\n"+pulled.ID+"\n")
	var list []image.Summary
	err := json.Unmarshal([]byte(b.expect(0, "-o json ls")), &list)
	if err != nil || list[1].Aliases[0] != "docker.io/library/redis@"+pulled.Digest {
		t.Errorf("got %+v, %v", list, err)
	}
	b.expect(125, "rm nope redis:7", "image nope: not in the store",
		"untagged docker.io/library/redis:7\nremoved "+image.ShortID(pulled.ID)+"\nfreed 5 B\n")
	b.expect(0, "prune -o json", `"images": []`)
	b.expect(0, "prune -a -o json", piped.ID, `"freed": 1`)
	b.wantStored(0)
}

func TestImageUsage(t *testing.T) {
	b := newImageBench(t, nil)
	for commandLine, want := range map[string]string{
		"push x":              `"push" is not an image command`,
		"pull":                "image pull needs a reference",
		"pull Redis":          "is not an image reference",
		"pull sha256:abc":     "an id cannot be pulled",
		"ls redis":            "takes no operands",
		"ls --all":            "not defined: -all; see `podinit image ls --help`",
		"ls -o yaml":          "is not one of text, json",
		"import absent.tar":   "import absent.tar: no such file or directory",
		"import config.yaml":  "not an OCI layout, a docker archive or an ACI",
		"import a b --name c": "takes one name, for one archive",
	} {
		b.expect(125, commandLine, want)
	}
	for _, verb := range []string{"pull", "import", "ls", "rm", "prune"} {
		b.expect(0, verb+" --help", "podinit image "+verb+" ", "Examples:", "--output")
	}
	if err := os.Remove("config.yaml"); err != nil || b.server.Count("") > 0 {
		t.Fatalf("%v, after %d requests", err, b.server.Count(""))
	}
	b.expect(125, "ls", "cannot read the operator's file config.yaml: no such file")
}

func TestACIsImportInAnyOrder(t *testing.T) {
	b := newImageBench(t, nil)
	imagetest.Files{
		"top.aci":  imagetest.ACI(`"name":"top","dependencies":[{"imageName":"base"}]`, "rootfs/top"),
		"base.aci": imagetest.ACI(`"name":"base"`, "rootfs/base"),
	}.Write(".")
	b.expect(125, "import top.aci", `import top.aci: it depends on "base"; import that first`)
	b.expect(0, "import top.aci base.aci", " base\nsha512-", " top\n")
}

func TestASignalAmidAPull(t *testing.T) {
	binary, built := podtest.Binary(t), imagetest.Of(imagetest.Tar("base"), imagetest.Tar("top"))
	for _, c := range []struct {
		commandLine string
		signal      syscall.Signal
		code        int
	}{
		{"image pull app", syscall.SIGINT, 130},
		{"run pod.yaml", syscall.SIGTERM, 143},
		{"image pull app", syscall.SIGKILL, -1},
	} {
		b, reached := newImageBench(t, imagetest.Tags{"latest": built}), make(chan struct{})
		imagetest.Files{"pod.yaml": []byte("apps: [{name: a, image: app}]")}.Write(".")
		b.server.Inject(imagetest.At(built.Layers[1], imagetest.Hang(reached)))
		command := exec.Command(binary, b.words(c.commandLine)...)
		ended := make(chan error, 1)
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		go func() { ended <- command.Wait() }()
		select {
		case <-reached:
			_ = command.Process.Signal(c.signal)
		case err := <-ended:
			t.Fatalf("%s ended early: %v", c.commandLine, err)
		}
		if err := <-ended; command.ProcessState.ExitCode() != c.code {
			t.Errorf("%s, after %v: %v", c.commandLine, c.signal, err)
		}
		b.expect(0, "ls -o json", "[]")
		if c.signal == syscall.SIGKILL {
			b.server.Inject(nil)
			b.expect(0, "pull app")
			b.expect(0, "rm app")
		}
		b.wantStored(0)
	}
}

func TestAPipeGetsNoProgressBars(t *testing.T) {
	b := newImageBench(t, imagetest.Tags{"2": imageWith("f=2")})
	t.Setenv("TERM", "xterm")
	var piped bytes.Buffer
	runWords(b.words("image pull app:2"), nil, io.Discard, &piped)
	if piped.String() != "podinit: pulling app:2\n" {
		t.Errorf("a pipe got %q", &piped)
	}
}
