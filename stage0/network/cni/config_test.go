package cni

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnUnreadableFileIsExplained(t *testing.T) {
	const list = `{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge"}]}`
	for text, want := range map[string]string{
		"\ufeff" + list:                       "has a byte-order mark",
		"\n// lab\n" + list:                   "line 2, column 1: invalid JSON",
		strings.Replace(list, "}]", "},]", 1): "remove the comma",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "lab.conflist"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := findConfig([]string{dir}, "lab"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
