//go:build stress

package example

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"podinit/internal/podtest"
	"podinit/internal/podtest/node"
)

// A guest is a machine with systemd under QEMU, whose state root is on a disk that outlasts it.
type guest struct {
	t           *testing.T
	files, disk string
	// acknowledged are the notes of all boots so far.
	acknowledged []string
}

func newGuest(t *testing.T) *guest {
	podtest.Need(t, "qemu-system-x86_64", "cpio", "mke2fs", "/lib/systemd/systemd")
	if runtime.GOARCH != "amd64" {
		podtest.Missing(t, "an x86-64 machine")
	}
	g := &guest{t: t, files: t.TempDir(), disk: filepath.Join(t.TempDir(), "disk")}
	writeKit(t, g.files, buildNotes(t))
	state := filepath.Join(t.TempDir(), "state")
	archives, _ := filepath.Glob(g.files + "/images/*")
	for _, archive := range archives {
		node.Run(t, podtest.Binary(t), "image", "import", "--root", state, archive).Exits(0)
	}
	node.Run(t, "mke2fs", "-q", "-t", "ext4", "-d", state, g.disk, "1G").Exits(0)

	system := g.files + "/system"
	node.Run(t, "mv", newTree(t, "/lib/systemd/systemd", "/usr/bin/systemctl"), system).Exits(0)
	must(t, os.RemoveAll(g.files+"/images"), os.RemoveAll(system+"/bin"))
	unit := podtest.Project(t, "packaging/podinit-resume.service")
	node.Run(t, "install", "-D", "-m", "644", "-t", system+"/etc/systemd/system", unit).Exits(0)
	node.Run(t, "cp", podtest.Binary(t), system+"/usr/bin").Exits(0)
	node.Run(t, "cp", "testdata/boot.sh", "testdata/counter.yaml", g.files).Exits(0)
	return g
}

// boot runs testdata/boot.sh, which must give that report, and find every note of the earlier boots.
func (g *guest) boot(arguments, wantReport string) {
	vm := exec.Command(podtest.Project(g.t, "scripts/vm.sh"), g.files, "sh /files/boot.sh "+arguments)
	vm.Env = append(os.Environ(), "VM_DISK="+g.disk, "VM_TIMEOUT=1500",
		"VM_MODULES=virtio_pci virtio_blk veth crc32c nft_chain_nat nft_nat nft_masq nft_ct nft_numgen nft_reject_inet "+
			"nft_fib_inet")
	out, err := vm.CombinedOutput()
	if err != nil {
		g.t.Fatalf("%s: %v\n%s", arguments, err, out)
	}
	said := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		// The power cut may leave half a line.
		if kind, text, _ := strings.Cut(line, " "); strings.HasSuffix(text, "\n") {
			said[kind] = append(said[kind], strings.TrimSpace(text))
		}
	}
	if got := strings.Join(said["report"], "; "); got != wantReport {
		g.t.Errorf("%s: the report is %q, and should be %q\n%s", arguments, got, wantReport, out)
	}
	requireNotes(g.t, "the database at "+arguments, strings.Join(said["stored"], " "), g.acknowledged)
	g.acknowledged = append(g.acknowledged, said["acknowledged"]...)
}

func TestFaultReboot(t *testing.T) {
	g := newGuest(t)
	g.boot("apply shutdown", "postgres: was shut down; own file: run; migrations: 1; history: 1")
	g.boot("resume cut", "postgres: was shut down; own file: run run; migrations: 1; history: 2")
	g.boot("resume nothing", "postgres: was interrupted; own file: run run run; migrations: 1; history: 3")
	if len(g.acknowledged) < 30 {
		t.Errorf("only %d notes were acknowledged", len(g.acknowledged))
	}
}
