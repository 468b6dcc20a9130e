package compose

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	must(t, err)
	return string(text)
}

func write(t *testing.T, name, text string, mode os.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(text), mode))
}

// images are the ones that the projects name. They have the same files.
func images(t *testing.T) []node.Image {
	dir := filepath.Join(t.TempDir(), "root")
	node.Run(t, "cp", "-a", podtest.Rootfs(t), dir).Exits(0)
	must(t, os.RemoveAll(filepath.Join(dir, "bin/payload")))
	for name, script := range map[string]string{
		"idle": "trap exit TERM\nsleep 999 &\nwait",
		// serve NAME [PORT] answers /name with NAME.
		"serve": "mkdir -p /tmp/$1\necho $1 >/tmp/$1/name\nhttpd -p ${2:-80} -h /tmp/$1\nexec idle",
		// note writes its arguments to the file that $T_NAME names.
		"note": "echo \"$(printf '[%s]' \"$@\")\" >/out/$T_NAME\nexec idle",
	} {
		write(t, filepath.Join(dir, "bin", name), "#!/bin/sh\n"+script+"\n", 0o755)
	}
	write(t, filepath.Join(dir, "etc/seed/file"), "from the image\n", 0o644)
	write(t, filepath.Join(dir, "home/web/profile"), "", 0o644)
	node.Run(t, "chown", "-R", "101:102", filepath.Join(dir, "etc/seed")).Exits(0)

	plain := v1.Config{Cmd: []string{"idle"}, Env: []string{"PATH=/bin", "T_IMAGE=image"}}
	checked, data, entry := plain, plain, plain
	checked.Healthcheck = &v1.HealthConfig{
		Test:     []string{"CMD-SHELL", "test -e /tmp/up"},
		Interval: time.Second,
		Timeout:  30 * time.Second,
		Retries:  60,
	}
	data.Volumes = map[string]struct{}{"/data": {}}
	entry.Entrypoint, entry.Cmd = []string{"note", "entry"}, []string{"default"}
	return []node.Image{
		{Name: "localhost/app:1", Dir: dir, Config: plain},
		{Name: "localhost/checked:1", Dir: dir, Config: checked},
		{Name: "localhost/data:1", Dir: dir, Config: data},
		{Name: "localhost/entry:1", Dir: dir, Config: entry},
	}
}

// projectNames lists the projects in a directory of testdata.
func projectNames(t *testing.T, kind string) (names []string) {
	files, err := filepath.Glob("testdata/" + kind + "/*.txt")
	must(t, err)
	for _, file := range files {
		names = append(names, strings.TrimSuffix(filepath.Base(file), ".txt"))
	}
	return names
}

// unpack writes out a project's files, which stand under lines such as "-- compose.yaml --", in a new folder that has
// the project's name.
func unpack(t *testing.T, file string) (dir string) {
	dir = filepath.Join(t.TempDir(), strings.TrimSuffix(filepath.Base(file), ".txt"))
	header, text := regexp.MustCompile(`(?m)^-- (\S+) --\n`), read(t, file)
	bodies := header.Split(text, -1)[1:]
	for i, match := range header.FindAllStringSubmatch(text, -1) {
		write(t, filepath.Join(dir, match[1]), bodies[i], 0o644)
	}
	return dir
}

// runScript runs a project's script with the verbs of docker.sh or podinit.sh.
func runScript(t *testing.T, dir, verbs string, env ...string) node.Result {
	testdata, err := filepath.Abs("testdata")
	must(t, err)
	inProject := func(cmd *exec.Cmd) {
		cmd.Dir = dir
		cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}, env...)
	}
	return node.RunWith(t, inProject, "sh", "-c", `. "$0/common.sh"; . "$0/$1"; . ./script`, testdata, verbs)
}
