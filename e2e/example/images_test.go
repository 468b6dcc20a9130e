package example

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// buildNotes builds the web app, and returns its path. The first time, that needs the network, which a sandbox lacks.
func buildNotes(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "notes")
	static := func(cmd *exec.Cmd) { cmd.Env = append(os.Environ(), "CGO_ENABLED=1") }
	node.RunWith(t, static, "go", "build", "-C", podtest.Project(t, "examples/application/notes"), "-buildvcs=false",
		"-tags", "netgo,osusergo", "-ldflags", "-s -w -linkmode external -extldflags -static", "-o", program).Exits(0)
	return program
}

// newTree makes a root file system with busybox, these paths of this machine, and the libraries that they need.
func newTree(t *testing.T, paths ...string) string {
	dir := filepath.Join(t.TempDir(), "root")
	node.Run(t, "cp", "-a", podtest.Rootfs(t), dir).Exits(0)
	must(t, os.Remove(dir+"/bin/payload"))
	if len(paths) == 0 {
		return dir
	}
	// ldd complains of directories.
	linked := node.Run(t, append([]string{"ldd"}, paths...)...).Stdout
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(linked, -1) {
		paths = append(paths, match[1])
	}
	slices.Sort(paths)
	node.Run(t, slices.Concat([]string{"cp", "-rL", "--parents", "-t", dir}, slices.Compact(paths))...).Exits(0)
	return dir
}

func postgresImage(t *testing.T) node.Image {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		podtest.Missing(t, "the package postgresql")
	}
	bin := filepath.Dir(servers[len(servers)-1])
	home := filepath.Dir(bin)
	paths := []string{"/usr/bin/setpriv", "/usr/share/postgresql/" + filepath.Base(home), "/usr/share/zoneinfo/UTC"}
	for _, name := range []string{"postgres", "initdb", "psql", "pg_isready", "pg_dump"} {
		paths = append(paths, bin+"/"+name)
	}
	dir := newTree(t, append(paths, home+"/lib/plpgsql.so", home+"/lib/dict_snowball.so")...)
	node.Run(t, "install", podtest.Project(t, "e2e/example/testdata/postgres-entrypoint.sh"), dir+"/bin").Exits(0)
	const data = "/var/lib/postgresql/data"
	// initdb's shell commands write to it. A pod has its own /dev.
	must(t, os.WriteFile(dir+"/dev/null", nil, 0o666), os.Chmod(dir+"/dev/null", 0o666))
	node.Run(t, "install", "-d", "-o", "999", "-g", "999", dir+data, dir+"/run/postgresql", dir+"/initdb").Exits(0)
	must(t, os.Symlink("../run", dir+"/var/run"))
	must(t,
		os.WriteFile(dir+"/etc/passwd", []byte("root:x:0:0::/:\npostgres:x:999:999::/var/lib/postgresql:\n"), 0o644),
		os.WriteFile(dir+"/etc/group", []byte("root:x:0:\npostgres:x:999:\n"), 0o644))
	node.Run(t, "chroot", "--userspec", "999:999", dir, bin+"/initdb", "--locale", "C", "--auth", "trust", "--no-sync",
		"--wal-segsize", "1", "/initdb").Exits(0)
	return node.Image{Name: "postgres:17", Dir: dir, Config: v1.Config{
		Entrypoint: []string{"postgres-entrypoint.sh"},
		Cmd:        []string{"postgres"},
		Env:        []string{"PATH=/bin:" + bin, "PGDATA=" + data},
		Volumes:    map[string]struct{}{data: {}},
		StopSignal: "SIGINT",
	}}
}

// standIns are the images that the example names, made from this machine's programs, and a second version of the app.
func standIns(t *testing.T, notes string) []node.Image {
	podtest.Need(t, "/usr/sbin/nginx", "/usr/bin/redis-server", "/usr/bin/setpriv", "ldd")
	const path = "PATH=/bin:/usr/bin:/usr/sbin"
	nginx, app := newTree(t, "/usr/sbin/nginx"), newTree(t)
	node.Run(t, "mkdir", "-p", nginx+"/etc/nginx", nginx+"/var/lib/nginx", nginx+"/run").Exits(0)
	node.Run(t, "cp", notes, app+"/bin/notes").Exits(0)
	version := func(number string) node.Image {
		config := v1.Config{Cmd: []string{"notes", "serve"}, Env: []string{path, "VERSION=" + number}, User: "65534"}
		return node.Image{Name: "localhost/notes:" + number, Dir: app, Config: config}
	}
	return []node.Image{
		postgresImage(t),
		{Name: "redis:7", Dir: newTree(t, "/usr/bin/redis-server"), Config: v1.Config{Env: []string{path}}},
		{Name: "nginx:1.28", Dir: nginx, Config: v1.Config{
			Cmd:        []string{"nginx", "-e", "stderr", "-g", "daemon off;"},
			Env:        []string{path},
			StopSignal: "SIGQUIT",
		}},
		version("1"),
		version("2"),
	}
}

// writeKit fills a new directory, which any user can read, with the example and the archives of its images.
func writeKit(t *testing.T, dir, notes string) {
	must(t, os.MkdirAll(dir+"/images", 0o755))
	node.Run(t, "cp", "-r", podtest.Project(t, "examples/application"), dir).Exits(0)
	for _, image := range standIns(t, notes) {
		node.Run(t, "mv", image.Archive(t), dir+"/images/"+filepath.Base(image.Name)+".tar").Exits(0)
	}
	node.Run(t, "chmod", "-R", "a+rX", dir).Exits(0)
}
