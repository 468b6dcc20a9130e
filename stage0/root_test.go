package stage0

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestPrivateRootPassesOverWhatOthersCouldReach(t *testing.T) {
	name := "podinit-" + strconv.Itoa(os.Geteuid())
	linked, open, free := t.TempDir(), t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.Symlink(t.TempDir(), filepath.Join(linked, name)),
		os.Mkdir(filepath.Join(open, name), 0o700),
		os.Chmod(filepath.Join(open, name), 0o777),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if root, found := privateRoot(linked, open, "/nonexistent"); found {
		t.Errorf("took %s", root)
	}
	for range 2 {
		if root, _ := privateRoot(linked, open, free); root != filepath.Join(free, name) {
			t.Errorf("took %q", root)
		}
	}
}
