package remove

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, name string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte("data"), 0o644))
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func TestWideTreeGoesAndLinksAreNotFollowed(t *testing.T) {
	top, outside := filepath.Join(t.TempDir(), "top"), t.TempDir()
	write(t, outside+"/kept")
	for i := range 3 * batchSize {
		write(t, filepath.Join(top, strconv.Itoa(i), "file"))
	}
	must(t, os.Symlink(outside, top+"/link"))
	must(t, os.Chmod(top+"/1", 0))

	must(t, Tree(top))
	if exists(top) || !exists(outside+"/kept") {
		t.Errorf("the tree exists: %v; the link's target exists: %v", exists(top), exists(outside+"/kept"))
	}
	must(t, Tree(top))
}

func TestTreeDeeperThanTheLimitOnDescriptors(t *testing.T) {
	top := filepath.Join(t.TempDir(), "top")
	must(t, os.Mkdir(top, 0o755))
	dir, err := unix.Open(top, unix.O_PATH, 0)
	must(t, err)
	for range 3000 {
		must(t, unix.Mkdirat(dir, "d", 0o755))
		below, err := unix.Openat(dir, "d", unix.O_PATH, 0)
		must(t, errors.Join(err, unix.Close(dir)))
		dir = below
	}
	must(t, unix.Close(dir))
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 32, Max: limit.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()

	must(t, Tree(top))
	if exists(top) {
		t.Error("the tree is still there")
	}
}

func TestMountsAreLeftAlone(t *testing.T) {
	top, precious := t.TempDir(), t.TempDir()
	write(t, precious+"/kept")
	write(t, top+"/a/file-point")
	write(t, top+"/z/ordinary")
	must(t, os.Mkdir(top+"/a/dir-point", 0o755))
	// The thread ends with the test, and takes its mount namespace along.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		podtest.Missing(t, "the right to make a mount namespace")
	}
	must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	for source, target := range map[string]string{precious: "/a/dir-point", precious + "/kept": "/a/file-point"} {
		must(t, unix.Mount(source, top+target, "", unix.MS_BIND, ""))
		defer func() { must(t, unix.Unmount(top+target, 0)) }()
	}

	for _, path := range []string{top, top + "/a/dir-point"} {
		if err := Tree(path); !errors.Is(err, ErrMounted) {
			t.Errorf("Tree(%s) = %v", path, err)
		}
	}
	if !exists(precious+"/kept") || exists(top+"/z") {
		t.Errorf("the mounted file exists: %v; the rest exists: %v", exists(precious+"/kept"), exists(top+"/z"))
	}
}
