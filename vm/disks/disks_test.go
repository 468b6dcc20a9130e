package disks

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/report"
	"podinit/vm"
)

const diskSize = 16 << 20

type testDisk struct {
	*testing.T
	path string
}

// newDisk makes a disk of zeros, but for the text at each offset.
func newDisk(t *testing.T, texts map[int][]byte) testDisk {
	podtest.Need(t, Formatter, Checker, "debugfs")
	d, content := testDisk{t, filepath.Join(t.TempDir(), "disk")}, make([]byte, diskSize)
	for offset, text := range texts {
		copy(content[offset:], text)
	}
	if err := os.WriteFile(d.path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return d
}

// ready returns what was reported, with any error, and whether the disk has changed.
func (d testDisk) ready(kind string) (said string, hasChanged bool) {
	before, _ := os.ReadFile(d.path)
	var out strings.Builder
	if err := ready(vm.DiskRequest{Device: d.path, Type: kind}, report.New(&out, report.Options{})); err != nil {
		out.WriteString("error: " + err.Error())
	}
	after, _ := os.ReadFile(d.path)
	return out.String(), !bytes.Equal(before, after)
}

func (d testDisk) want(kind, words string, changes bool) {
	d.Helper()
	said, hasChanged := d.ready(kind)
	if !strings.Contains(said, words) || words == "" && said != "" || hasChanged != changes ||
		strings.Contains(said, "error: ") != strings.HasPrefix(words, "error: ") {
		d.Errorf("got %q and a change: %t; want %q and %t", said, hasChanged, words, changes)
	}
}

func (d testDisk) debug(request string) string {
	out, err := exec.Command("debugfs", "-w", "-R", request, d.path).CombinedOutput()
	if err != nil {
		d.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestABlankDiskIsFormattedOnce(t *testing.T) {
	d := newDisk(t, nil)
	d.want("xfs", "error: it is blank, and podinit makes only", false)
	d.want("", "is blank; making ext4", true)
	if stats := d.debug("stats -h"); !strings.Contains(stats, "has_journal") || !strings.Contains(stats, "extent") {
		t.Errorf("that is no ext4:\n%s", stats)
	}
	d.want("", "", false)
}

func TestOneByteAnywhereKeepsADiskFromBeingFormatted(t *testing.T) {
	for _, offset := range []int{0, 510, 4096, 1<<20 - 1, 1 << 20, diskSize/2 + 13, diskSize - 4097, diskSize - 1} {
		newDisk(t, map[int][]byte{offset: {1}}).want("ext4", "", false)
	}
}

func TestFormattingThatWasCutShortIsDoneAgain(t *testing.T) {
	const end = diskSize - markSize
	newDisk(t, map[int][]byte{1 << 20: []byte("a table"), end: markBlock()}).want("", "is blank", true)
	// Not if something else has been put on the disk since.
	newDisk(t, map[int][]byte{0: []byte("LUKS"), end: markBlock()}).want("", "", false)
	d := newDisk(t, nil)
	d.want("", "is blank", true)
	d.debug("ssv mtime 20260101000000")
	if err := writeLastBlock(d.path, diskSize, markBlock()); err != nil {
		t.Fatal(err)
	}
	d.want("", "", false)
}

func TestADiskThatWasNotUnmountedIsMendedOrRefused(t *testing.T) {
	d := newDisk(t, nil)
	d.want("", "is blank", true)
	d.debug("mkdir kept")
	d.debug("sif kept links_count 9")
	d.debug("feature needs_recovery")
	d.want("", "was not unmounted; checking it", true)
	if stat := d.debug("stat kept"); !strings.Contains(stat, "Links: 2") {
		t.Errorf("the directory was not mended:\n%s", stat)
	}
	d.want("", "", false)

	d.debug("clri <2>")
	d.debug("ssv state 0")
	if said, _ := d.ready(""); !strings.Contains(said, "error: it is left unmounted") {
		t.Errorf("a filesystem with no root gave %q", said)
	}
}
