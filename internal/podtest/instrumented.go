package podtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var instrumented = sync.OnceValues(func() (binary string, err error) {
	root, err := projectRoot()
	if err != nil {
		return "", err
	}
	const script = `mkdir -p .cache/instrumented &&
		echo '{"Replace": {"stage1/instruments.go": "internal/podtest/testdata/instruments.go"}}' \
			>.cache/instrumented/overlay.json &&
		GOFLAGS="$GOFLAGS -overlay=.cache/instrumented/overlay.json" scripts/build.sh .cache/instrumented ''`
	build := exec.Command("flock", "Makefile", "sh", "-c", script)
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build an instrumented podinit: %w\n%s", err, out)
	}
	return filepath.Join(root, ".cache/instrumented/podinit"), nil
})

// Instrumented builds podinit with one more file, so that the released binary
// needs no hook. When an app named `panic` or `nil-pointer` exits, its event loop
// does that; for one named `gauge`, it prints "goroutines: N" on stderr.
func Instrumented(t testing.TB) string {
	t.Helper()
	Files(t)
	binary, err := instrumented()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// Use replaces podinit with another build. It must come before Wrap.
func (p *Pod) Use(binary string) *Pod {
	p.binary, p.Cmd.Path, p.Cmd.Args[0] = binary, binary, binary
	return p
}
