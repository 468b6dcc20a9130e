package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// holdsOnly fails unless path has that content and is alone in its directory.
func holdsOnly(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil || string(got) != want {
		t.Errorf("the file holds %q (%v), want %q", got, err, want)
	}
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil || len(entries) != 1 {
		t.Errorf("the directory holds %v (%v)", entries, err)
	}
}

func TestWriteCreatesAndReplaces(t *testing.T) {
	for _, durability := range []Durability{Synced, Unsynced, Volatile} {
		path := filepath.Join(t.TempDir(), strings.Repeat("n", 255))
		for _, content := range []string{"the first content", "second"} {
			if err := Write(path, []byte(content), 0o600, durability); err != nil {
				t.Fatal(err)
			}
			holdsOnly(t, path, content)
		}
	}
}

func TestADraftShowsOnlyOnceCommitted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	if err := Write(path, []byte("old"), 0o600, Unsynced); err != nil {
		t.Fatal(err)
	}
	draft, err := Create(path, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	if !IsDraft(filepath.Base(draft.Name())) || IsDraft("state") {
		t.Errorf("IsDraft does not tell %s from its file", draft.Name())
	}
	if _, err := draft.WriteString("new"); err != nil {
		t.Fatal(err)
	}
	draft.Discard()
	holdsOnly(t, path, "old")
}

func TestAnErrorNamesTheFileAndNotItsDraft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "state")
	err := Write(path, nil, 0o600, Synced)
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path+":") {
		t.Errorf("got %v", err)
	}
}
