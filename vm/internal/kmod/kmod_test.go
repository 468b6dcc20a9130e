package kmod

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func index(t *testing.T, lists map[string]string) *Index {
	t.Helper()
	dir := t.TempDir()
	for name, text := range lists {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	x, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

func TestModulesFollowWhatTheyNeedInTheWholeAndInASubset(t *testing.T) {
	whole := index(t, map[string]string{
		"modules.dep": "k/my-fs.ko.xz: k/log.ko k/base.ko\nk/log.ko: k/base.ko\nk/base.ko:\n" +
			"k/sum_fast.ko:\nk/later.ko:\nk/loop.ko: k/loop.ko\n",
		"modules.softdep": "# a comment\nsoftdep my_fs pre: crypto-sum absent post: later\n",
		"modules.alias":   "alias crypto-sum sum_fast\nalias pci:v* later\n",
		"modules.builtin": "k/inside.ko\n",
	})
	files, dep, err := whole.Subset([]string{"my-fs", "log", "inside"})
	if len(files) != 4 || err != nil {
		t.Fatal(files, err)
	}
	subset := index(t, map[string]string{"modules.dep": dep})
	for file, x := range map[string]*Index{"k/my-fs.ko.xz": whole, "k/my-fs.ko": subset} {
		order, err := x.Files("my_fs")
		if strings.Join(order, " ") != "k/base.ko k/log.ko k/sum_fast.ko "+file || err != nil {
			t.Error(order, err)
		}
	}
	if order, _ := whole.Files("loop"); len(order) != 1 {
		t.Error(order)
	}
	if _, err := whole.Files("absent"); err == nil || !strings.HasPrefix(err.Error(), "module absent is not in ") {
		t.Error(err)
	}
}
