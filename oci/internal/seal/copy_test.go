package seal

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

func TestACopyIsWholeAndRuns(t *testing.T) {
	want, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = program.Close() }()
	for name, makeCopy := range map[string]func() (*os.File, error){
		"memory": func() (*os.File, error) { return copyToMemory(program) },
		"file":   func() (*os.File, error) { return copyToUnnamedFile(program, t.TempDir()) },
	} {
		copied, err := makeCopy()
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), copied.Fd())
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: the copy has %d bytes of %d: %v", name, len(got), len(want), err)
		}
		if out, err := exec.Command(path, "-test.list", ".").CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
		if _, err := copied.WriteAt([]byte("x"), 0); err == nil {
			t.Errorf("%s: the copy can be written", name)
		}
		_ = copied.Close()
	}
}
